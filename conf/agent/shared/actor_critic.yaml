# @package _global_
defaults:
  - /agent/shared/every_agent@_global_
  - /agent/head: squared
  - _self_

agent:
  batch_size: 128
  clip_norm: null
  twin_critics: true # Two critics, of which the lower gives the target.
  n_step: 1 # Steps of reward before bootstrapping.
  tau: 0.005 # How far targets move toward their networks.
  actor_hidden: null # null is network.hidden.
  critic_hidden: null # null is network.hidden.
  actor_lr: null # null is agent.lr.
  critic_lr: null # null is agent.lr.
  actor_clip_norm: null # null is agent.clip_norm.
  critic_clip_norm: null # null is agent.clip_norm.
