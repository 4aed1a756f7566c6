# On top of agent=sac. rltrain/choosing/ adds the settings that depend on the env.
choices: {agent/head: categorical}
agent:
  scale_rewards: true
  normalize_observations: auto
  forgetting: 2.0 # Otherwise the failures of the first episodes would set the reward and observation scales.
  lr: 3.0e-3
  lr_schedule: linear
  n_step: 3
  tau: 0.03
  holding_envs: 0.5
  actor_hidden: [64, 64]
  head: {targets: hl_gauss, atoms: 48}
network: {hidden: [96, 96], layer_norm: true, init: orthogonal}
env: {num_envs: 8}
trainer: {total_steps: 300_000, update_every: 4, eval_every: 25_000}
