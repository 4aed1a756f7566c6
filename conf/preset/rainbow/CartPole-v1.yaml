agent:
  lr_schedule: linear
  n_step: 10
  head: {targets: hl_gauss, v_min: -20, v_max: 120}
network: {hidden: [64, 64], layer_norm: true}
trainer: {total_steps: 50_000, update_every: 2}
