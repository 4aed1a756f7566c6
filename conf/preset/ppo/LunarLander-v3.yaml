agent:
  lr: 1.0e-3
  lr_schedule: linear
  gamma: 0.999
  gae_lambda: 0.98
  batch_size: 256
  entropy_coef: 0.01
  normalize_observations: true
  normalize_rewards: true
env: {num_envs: 16}
trainer: {total_steps: 600_000, eval_every: 100_000, snapshot_every: 100_000, log_every: 4096}
