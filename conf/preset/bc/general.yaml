# For data in whatever units it comes.
agent:
  normalize_observations: auto
  lr_schedule: linear
network: {layer_norm: true}
