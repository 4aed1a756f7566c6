# @package _global_
defaults:
  - double_dqn
  - _self_

agent:
  _target_: corridor.WatchedDQN
  optimizer: {_target_: torch.optim.NAdam}
network:
  hidden: [32]
  encoder: {_target_: corridor.Embedding, width: 16}
trainer:
  total_steps: 5000
  eval_every: 250
  callbacks:
    - _target_: corridor.StopWhenAllArrive
