# @package _global_
# Dabney et al. (2018).
defaults:
  - dqn
  - _self_
  - override /agent/head: quantile
