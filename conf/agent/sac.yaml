# @package _global_
# Haarnoja et al. (2018).
defaults:
  - /agent/shared/actor_critic@_global_
  - _self_

agent:
  _target_: rltrain.agents.SAC
  state_dependent_std: true # false learns one spread per action element.
  initial_std: 0.8 # The spread before the tanh, at the start.
  min_std: 0.001 # Its least.
  max_std: 3.0 # Its greatest.
  temperature: 0.2 # The weight of entropy: fixed, or where learning starts.
  learn_temperature: true # Adjust it toward target_entropy.
  target_entropy: null # Of actions scaled to [-1, 1]. null is minus their number of elements.
  temperature_lr: null # null is agent.lr.
  temperature_clip_norm: null # null is agent.clip_norm.
  actor_updates: 1 # The actor takes this many steps...
  critic_updates: 1 # ...for this many of the critics', each on a fresh batch.
