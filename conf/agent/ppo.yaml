# @package _global_
# Schulman et al. (2017).
defaults:
  - /agent/shared/every_agent@_global_
  - _self_
  - override /buffer: rollout

agent:
  _target_: rltrain.agents.PPO
  lr: 3.0e-4
  clip_norm: 0.5
  epochs: 10 # Passes over each rollout.
  gae_lambda: 0.95 # 0 gives one-step advantages, and 1 uses whole returns.
  advantages: once # Compute advantages once per rollout, or again with the latest critic at each_epoch.
  normalize_advantages: true # Standardize the advantages within each minibatch.
  clip_range: # The probability ratio is clipped at 1 plus or minus this: a number or a schedule.
    _target_: rltrain.schedules.Schedule
    kind: constant
    start: 0.2
    end: 0.0
    steps: null
    decay: 0.99
  value_clip: null # Clip the change in the predicted value at this size. null does not clip.
  value_coef: 0.5 # The weight of the critic's squared error.
  entropy_coef: 0.0 # The weight of the entropy bonus.
  target_kl: null # End an update after a minibatch whose KL estimate is above this.
  shared_torso: false # One network for actor and critic.
  initial_std: 1.0 # The policy's initial standard deviation, for Box actions scaled to [-1, 1].
  ordered_choices: false # Neighbouring options of a choice of 8 or more learn together, as prices should.
  normalize_rewards: false # true does what scale_rewards does.
  sequence_length: 16 # With network.memory: the steps that gradients flow back through.
env:
  num_envs: 8
network:
  hidden: [64, 64]
  activation: tanh
  init: orthogonal
trainer:
  warmup_steps: 0
