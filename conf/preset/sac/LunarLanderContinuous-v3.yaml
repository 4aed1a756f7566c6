agent:
  gamma: 0.995
  n_step: 5
  lr_schedule: linear
  lr_end_fraction: 0.1
  tau: 0.02
  actor_hidden: [64, 64]
  normalize_observations: true
  reward_scale: 0.1
  temperature: 0.02
network: {hidden: [96, 96], layer_norm: true}
trainer: {total_steps: 100_000, update_every: 2}
