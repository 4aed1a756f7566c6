agent:
  lr: 2.0e-3
  lr_schedule: linear
  gamma: 0.98
  gae_lambda: 0.8
  sequence_length: 8
  normalize_observations: true
  normalize_rewards: true
network: {hidden: [32], memory_size: 32}
buffer: {rollout_steps: 64}
trainer: {total_steps: 200_000, eval_every: 20_000}
