agent:
  lr_schedule: linear
  tau: 0.02
  normalize_observations: true
  reward_scale: 0.1
network: {hidden: [32], memory_size: 32}
trainer: {total_steps: 100_000}
