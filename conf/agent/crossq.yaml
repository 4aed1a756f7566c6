# @package _global_
# Bhatt et al. (2024), with narrow critics.
defaults:
  - sac
  - _self_
  - override /agent/optimizer: quick_adam

agent:
  batch_norm: true
  batch_renorm: true
  target_critics: false
  critic_updates: 3
