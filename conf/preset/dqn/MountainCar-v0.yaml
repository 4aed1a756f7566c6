agent:
  n_step: 4
  lr: 3.0e-3
  lr_schedule: linear
  batch_size: 128
  tau: 0.005
  normalize_observations: true
  epsilon: {start: 0.05, end: 0.02}
network: {hidden: [64, 64], layer_norm: true} # Without LayerNorm, many seeds never find the flag.
buffer: {capacity: 30_000}
trainer: {total_steps: 120_000, update_every: 2}
