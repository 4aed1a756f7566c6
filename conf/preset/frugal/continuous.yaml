# On top of agent=sac. rltrain/choosing/ adds the settings that depend on the env.
extends: auto/continuous
agent:
  lr: 2.0e-3
  lr_end_fraction: 0.05
  n_step: 1
  tau: 0.02
  average_rate: 1.5e-4 # The latest actor sometimes makes a robot fall at once. The averaged one does so less often.
  critic_updates: 2
  actor_hidden: [64]
  head: {targets: projected, atoms: 64}
network: {hidden: [96], residual: true, expansion: 2, layer_norm: false}
env: {num_envs: 1}
trainer: {total_steps: 100_000, update_every: 1, updates_per_round: 2, eval_every: 10_000}
