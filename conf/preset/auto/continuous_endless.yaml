# For envs that never terminate. Twin critics guard against overestimating states near a failure, and here there is none.
extends: auto/continuous
agent:
  twin_critics: false
  critic_updates: 2
  forgetting: 0.0 # The reward scale must remember a sparse reward that was last seen long ago.
trainer: {total_steps: 250_000, update_every: 2}
