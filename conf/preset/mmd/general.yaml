# For an env with no preset of its own, in whatever units it comes.
agent:
  scale_rewards: true
  normalize_observations: auto
  lr_schedule: linear
network: {layer_norm: true}
trainer: {total_steps: 300_000, eval_every: 25_000}
