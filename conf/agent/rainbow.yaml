# @package _global_
# Hessel et al. (2018), plus a small epsilon: on small tasks, exploring by noisy layers alone fails on some seeds.
defaults:
  - dueling_dqn
  - _self_
  - override /agent/head: categorical
  - override /buffer: prioritized

agent:
  noisy: true
  n_step: 3
  epsilon:
    start: 0.05
