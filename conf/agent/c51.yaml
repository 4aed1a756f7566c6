# @package _global_
# Bellemare, Dabney and Munos (2017).
defaults:
  - dqn
  - _self_
  - override /agent/head: categorical
