# On top of agent=ppo. It learns the return itself, and takes many cheap steps to do so.
agent:
  scale_rewards: true
  normalize_observations: auto
  forgetting: 2.0
  average_rare_losses: true
  ordered_choices: true
  gamma: 1.0
  gae_lambda: 0.85
  lr: 2.0e-3
  lr_schedule: linear
  epochs: 8
  batch_size: 256
  initial_std: 0.6
  entropy_coef: 0.005
network: {activation: relu, layer_norm: true}
env: {finite_horizon: true}
trainer: {total_steps: 200_704, eval_every: 50_176}
