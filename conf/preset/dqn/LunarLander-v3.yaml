agent:
  gamma: 0.995
  n_step: 4
  batch_size: 128
  lr: 3.0e-3
  tau: 0.05
  lr_schedule: linear
  average_rate: 0.002
  reward_scale: 0.1
  normalize_observations: true
  head: {loss: mse}
  epsilon: {end: 0.03}
network: {hidden: [96, 96], layer_norm: true}
trainer: {total_steps: 150_000, update_every: 3}
