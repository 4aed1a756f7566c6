# @package _global_
# Dabney, Ostrovski, Silver and Munos (2018).
defaults:
  - dqn
  - _self_
  - override /agent/head: implicit
