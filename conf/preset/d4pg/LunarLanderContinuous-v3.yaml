agent:
  gamma: 0.995
  lr_schedule: linear
  lr_end_fraction: 0.1
  tau: 0.01
  actor_hidden: [64, 64]
  actor_lr: 3.0e-4
  head: {targets: hl_gauss, v_min: -300, v_max: 300}
network: {layer_norm: true}
trainer: {total_steps: 100_000, update_every: 2}
