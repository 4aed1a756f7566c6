# On top of agent=ppo. It learns the return itself, and takes many cheap steps to do so.
agent:
  scale_rewards: true
  normalize_observations: auto
  forgetting: 2.0
  average_rare_losses: true
  ordered_choices: true
  gamma: 1.0
  gae_lambda: 0.92
  lr: 2.0e-3
  lr_schedule: linear
  epochs: 8
  batch_size: 256
  initial_std: 0.6
  entropy_coef: 0.01 # With less, the noise fades before it has shown what pays back slowly.
network: {activation: relu, layer_norm: true}
env: {finite_horizon: true}
trainer: {total_steps: 450_560, eval_every: 56_320}
