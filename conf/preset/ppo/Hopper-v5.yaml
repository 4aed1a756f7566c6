agent:
  lr: 5.0e-4
  lr_schedule: linear
  batch_size: 128
  initial_std: 0.6
  normalize_observations: true
  normalize_rewards: true
trainer: {total_steps: 800_000, eval_every: 100_000, snapshot_every: 100_000, log_every: 2048}
