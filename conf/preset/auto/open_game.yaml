# On top of agent=mmd, for a competition in which nothing is hidden.
agent:
  scale_rewards: true
  normalize_observations: auto
  gamma: 1.0
  lr: 2.0e-3
  lr_schedule: linear
  batch_size: 256
  entropy_coef: {start: 0.3, end: 0.1}
  pull: 0.0
  average_rate: 0.1
  residual_coef: 0.0
network: {layer_norm: true}
trainer: {total_steps: 1_000_000, eval_every: 200_000, eval_episodes: 50, eval_envs: 50, snapshot_every: 200_000, log_every: 10_000}
