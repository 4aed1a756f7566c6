# @package _global_
# Haarnoja et al. (2018).
defaults:
  - /agent/shared/actor_critic@_global_
  - _self_

agent:
  _target_: rltrain.agents.SAC
  state_dependent_std: true # false learns one standard deviation per action dimension, for all states.
  initial_std: 0.8 # The policy's initial standard deviation, before the tanh.
  min_std: 0.001 # The smallest standard deviation.
  max_std: 3.0 # The largest standard deviation.
  temperature: 0.2 # The entropy coefficient, or its initial value if it is learned.
  learn_temperature: true # Adjust the temperature so that the policy's entropy nears target_entropy.
  target_entropy: null # For actions scaled to [-1, 1]. null is minus the number of action dimensions.
  choice_entropy: 0.2 # The target entropy of discrete actions, as a share of a uniform policy's entropy.
  temperature_lr: null # null is agent.lr.
  temperature_clip_norm: null # null is agent.clip_norm.
  actor_updates: 1 # The actor takes this many gradient steps for every critic_updates steps of the critics.
  critic_updates: 1 # Each of the critics' steps uses a new batch.
