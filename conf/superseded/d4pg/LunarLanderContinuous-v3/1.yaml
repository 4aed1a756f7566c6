agent:
  gamma: 0.993
  n_step: 3
  lr_schedule: linear
  tau: 0.02
  actor_hidden: [64, 64]
  actor_lr: 5.0e-4
  normalize_observations: true
  head: {targets: hl_gauss, v_min: -160, v_max: 240}
  noise: {start: 0.4, end: 0.15}
network: {layer_norm: true}
buffer: {capacity: 150_000, beta: {start: 0.3, end: 0.3}}
trainer: {total_steps: 150_000, update_every: 3}
