# @package _global_
defaults:
  - /agent/optimizer: adam
  - _self_

agent:
  lr: 1.0e-3 # The learning rate.
  lr_schedule: constant # constant, linear or cosine, until trainer.schedule_steps.
  lr_end_fraction: 0.0 # A linear or cosine schedule ends at this fraction of lr.
  clip_norm: 10.0 # Clip the gradient's norm to this. null does not clip.
  clip_value: null # Clip each element of the gradient to plus or minus this. null does not clip.
  gamma: 0.99 # The discount factor.
  batch_size: 64 # Samples in a gradient step.
  reward_clip: null # Learn from rewards clipped to this size, or null.
  reward_scale: 1.0 # Multiplies the rewards that are learned from, after clipping.
  scale_rewards: false # Scale rewards automatically, so that returns lie within about -4 to 4 in any env.
  normalize_observations: false # Standardize by running mean and standard deviation, except images and categories.
  forgetting: 0.0 # Above 0, the observation statistics and the reward scale favour recent steps. Try 2.
  average_rare_losses: false # Learn from the expected cost of rare, large losses, in place of each loss as it comes.
  eval_epsilon: 0.0 # The probability of a random action in the evaluations during training.
