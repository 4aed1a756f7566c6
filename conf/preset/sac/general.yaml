# For an env with no preset of its own, in whatever units it comes.
agent:
  scale_rewards: true
  normalize_observations: auto
  lr_schedule: linear
  tau: 0.01
network: {layer_norm: true}
