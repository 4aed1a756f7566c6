agent:
  gamma: 0.995
  lr_schedule: linear
  lr_end_fraction: 0.1
  tau: 0.01
  actor_hidden: [64, 64]
  actor_lr: 3.0e-4
  normalize_observations: true
  head: {targets: hl_gauss, v_min: -300, v_max: 300}
buffer: {capacity: 150_000}
network: {layer_norm: true}
trainer: {total_steps: 150_000, update_every: 3}
