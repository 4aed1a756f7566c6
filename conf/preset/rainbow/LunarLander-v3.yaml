agent:
  gamma: 0.995
  lr_schedule: linear
  lr_end_fraction: 0.1
  head: {targets: hl_gauss, v_min: -300, v_max: 300}
  optimizer: {eps: 1.5e-4}
network: {layer_norm: true}
trainer: {total_steps: 100_000, update_every: 2}
