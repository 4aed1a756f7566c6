# On top of agent=ppo, for games. rltrain/choosing/games.py adds the settings that depend on the env.
agent:
  scale_rewards: true
  normalize_observations: auto
  forgetting: 2.0
  gae_lambda: 0.9
  lr: 2.0e-3
  lr_schedule: linear
  epochs: 6
  batch_size: 512
  initial_std: 0.6
  entropy_coef: 0.01
network: {hidden: [128, 128], activation: relu, layer_norm: true}
trainer: {total_steps: 1_000_000, eval_every: 100_000, eval_episodes: 32, eval_envs: 32, snapshot_every: 100_000, log_every: 5000}
