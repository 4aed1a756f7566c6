# On top of agent=ppo.
extends: ppo/general
trainer: {total_steps: 300_000, eval_every: 25_000}
