# @package _global_
# van Hasselt, Guez and Silver (2016).
defaults:
  - dqn
  - _self_

agent:
  double: true
