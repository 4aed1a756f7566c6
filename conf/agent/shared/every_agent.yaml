# @package _global_
defaults:
  - /agent/optimizer: adam
  - _self_

agent:
  lr: 1.0e-3 # The learning rate.
  lr_schedule: constant # constant, linear or cosine, until trainer.schedule_steps.
  lr_end_fraction: 0.0 # Where a linear or cosine schedule ends, as a share of lr.
  clip_norm: 10.0 # The greatest norm of a gradient, or null.
  clip_value: null # The greatest size of each of its elements, or null.
  gamma: 0.99 # The discount.
  batch_size: 64 # Samples in a gradient step.
  reward_clip: null # Learn from rewards clipped to this size, or null.
  reward_scale: 1.0 # Multiplies the rewards that are learned from, after clipping.
  normalize_observations: false # By their running mean and spread. Images and categories stay as they are.
  eval_epsilon: 0.0 # The chance of a uniform action in evaluation.
