# @package _global_
# Hausknecht and Stone (2015), with the stored state and burn-in of Kapturowski et al. (2019).
defaults:
  - dueling_dqn
  - _self_

agent:
  n_step: 3
  batch_size: 16
network:
  hidden: [64]
  memory: lstm
trainer:
  update_every: 4
