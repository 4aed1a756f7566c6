agent:
  gamma: 0.95
  lr_schedule: linear
  tau: 0.02
  epsilon: {end: 0.1}
network: {hidden: [64]}
trainer: {total_steps: 40_000, update_every: 2}
