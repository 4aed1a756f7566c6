agent:
  lr_schedule: linear
  normalize_observations: true
  head: {targets: hl_gauss, v_min: -110, v_max: 10}
network: {hidden: [64, 64], layer_norm: true}
trainer: {total_steps: 100_000, update_every: 2}
