# @package _global_
# Barth-Maron et al. (2018), collecting experience in a single process.
defaults:
  - ddpg
  - _self_
  - override /agent/head: categorical
  - override /buffer: prioritized

agent:
  n_step: 5
