agent:
  lr: 5.0e-4
  lr_schedule: linear
  lr_end_fraction: 0.1
  batch_size: 32
  head: {v_min: 0, v_max: 20}
  optimizer: {eps: 1.5e-4}
  epsilon: {start: 0.1, end: 0.01, steps: 100_000}
network: {hidden: [128]}
env: {num_envs: 4}
trainer: {total_steps: 400_000, update_every: 4, warmup_steps: 5000, eval_every: 50_000, snapshot_every: 100_000}
