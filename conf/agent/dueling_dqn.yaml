# @package _global_
# Wang et al. (2016), who build on double DQN.
defaults:
  - double_dqn
  - _self_

agent:
  dueling: true
