agent:
  n_step: 5
  lr_schedule: linear
  lr_end_fraction: 0.1
  normalize_observations: true
  head: {targets: hl_gauss, v_min: -150, v_max: 200}
  optimizer: {eps: 1.5e-4}
network: {layer_norm: true}
buffer: {alpha: 0.2}
trainer: {total_steps: 100_000, update_every: 2}
