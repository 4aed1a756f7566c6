agent:
  lr: 1.0e-3
  lr_schedule: linear
  gamma: 0.99
  gae_lambda: 0.9
  clip_range: {kind: linear}
  sequence_length: 8
  normalize_observations: true
  normalize_rewards: true
network: {hidden: [32], memory_size: 32}
buffer: {rollout_steps: 64}
trainer: {total_steps: 200_000, eval_every: 20_000}
