# @package _global_
# Fujimoto, van Hoof and Meger (2018).
defaults:
  - ddpg
  - _self_

agent:
  twin_critics: true
  actor_period: 2
  target_noise: 0.2
