# On top of agent=mmd, for a competition in which nothing is hidden.
agent:
  scale_rewards: true
  normalize_observations: auto
  gamma: 1.0
  lr: 2.0e-3
  lr_schedule: linear
  batch_size: 256
  temperature: {start: 0.3, end: 0.1}
  epsilon: 0.05 # It must also know what to do after a blunder.
network: {layer_norm: true}
trainer: {total_steps: 1_000_000, eval_every: 200_000, eval_episodes: 50, eval_envs: 50, snapshot_every: 200_000, log_every: 10_000}
