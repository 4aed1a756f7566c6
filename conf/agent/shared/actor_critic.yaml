# @package _global_
defaults:
  - /agent/shared/every_agent@_global_
  - /agent/head: squared
  - _self_

agent:
  batch_size: 128
  clip_norm: null
  twin_critics: true # Train two critics, and use the lower value in the target.
  critics: null # The number of critics. null is 2 with twin_critics, and otherwise 1.
  dropped_quantiles: null # The target pools all critics' quantiles, and drops this many of the highest per critic.
  batch_norm: false # Batch normalization in the critics, over the present and the next states together.
  batch_renorm: false # With batch_norm, the actor has it too, and it turns into batch renormalization.
  target_critics: true # false bootstraps from the online critics.
  n_step: 1 # The target sums this many rewards before it bootstraps.
  random_hold: 1 # A random action is repeated for up to this many steps, which explores further.
  holding_envs: 1.0 # The share of the envs that repeat their random actions.
  tau: 0.005 # Each target network moves this fraction of the way to its online network.
  average_rate: null # Evaluate a moving average of the actor's weights, with this step size. null uses the latest.
  actor_hidden: null # null is network.hidden.
  critic_hidden: null # null is network.hidden.
  actor_lr: null # null is agent.lr.
  critic_lr: null # null is agent.lr.
  actor_clip_norm: null # null is agent.clip_norm.
  critic_clip_norm: null # null is agent.clip_norm.
  sequence_length: 8 # With network.memory: the steps in each sampled sequence.
  burn_in: 4 # With network.memory: the steps before each sequence, which only refresh the recurrent state.
