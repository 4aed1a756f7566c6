# @package _global_
# PPO with an LSTM.
defaults:
  - ppo
  - _self_

agent:
  batch_size: 256
network:
  hidden: [64]
  memory: lstm
