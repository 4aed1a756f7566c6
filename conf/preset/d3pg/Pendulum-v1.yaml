agent:
  gamma: 0.98
  lr_schedule: linear
  lr_end_fraction: 0.1
  tau: 0.01
  head: {v_min: -600, v_max: 0}
network: {hidden: [64, 64]}
trainer: {total_steps: 30_000, eval_every: 5000}
