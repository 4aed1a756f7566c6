agent:
  lr: 1.0e-3
  lr_schedule: linear
  gamma: 0.98
  gae_lambda: 0.8
  batch_size: 256
  epochs: 20
  clip_range: {kind: linear}
buffer: {rollout_steps: 32}
trainer: {total_steps: 100_000}
