# For episodes that never end early. Twin critics guard against overestimating states near a failure, and here there is none.
extends: auto/continuous
agent: {twin_critics: false, critic_updates: 2, n_step: 2}
trainer: {total_steps: 250_000, update_every: 2}
