# @package _global_
# Bhatt et al. (2024), with narrow critics.
defaults:
  - sac
  - _self_

agent:
  batch_norm: true
  target_critics: false
  critic_updates: 3
  optimizer:
    betas: [0.5, 0.999]
