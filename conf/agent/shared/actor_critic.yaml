# @package _global_
defaults:
  - /agent/shared/every_agent@_global_
  - /agent/head: squared
  - _self_

agent:
  batch_size: 128
  clip_norm: null
  twin_critics: true # Train two critics, and use the lower value in the target.
  n_step: 1 # The target sums this many rewards before it bootstraps.
  random_hold: 1 # A random action is repeated for up to this many steps, which explores further.
  tau: 0.005 # Each target network moves this fraction of the way to its online network.
  actor_hidden: null # null is network.hidden.
  critic_hidden: null # null is network.hidden.
  actor_lr: null # null is agent.lr.
  critic_lr: null # null is agent.lr.
  actor_clip_norm: null # null is agent.clip_norm.
  critic_clip_norm: null # null is agent.clip_norm.
