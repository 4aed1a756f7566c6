# @package _global_
# Hessel et al. (2018), with a little epsilon beside the noise: on small tasks, noise alone fails on some seeds.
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
