# For an env with no preset of its own, in whatever units it comes.
agent:
  scale_rewards: true
  normalize_observations: auto
  lr: 1.0e-3
  lr_schedule: linear
