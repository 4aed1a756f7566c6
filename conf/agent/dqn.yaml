# @package _global_
# Mnih et al. (2015). The rest of the family is this file with other switches.
defaults:
  - /agent/shared/every_agent@_global_
  - /agent/head: scalar
  - _self_

agent:
  _target_: rltrain.agents.DQN
  double: false # The online network picks the next action, and the target network values it.
  dueling: false # Separate outputs for the state's value and the actions' advantages.
  noisy: false # Explore through learned noise on the weights.
  noisy_sigma: 0.5 # The initial scale of that noise.
  noise_hold: 0 # Each env keeps its own noise sample for this many steps. With 0, all share a new one each step.
  random_hold: 1 # A random action is repeated for up to this many steps, which explores further.
  holding_envs: 1.0 # The share of the envs that repeat their random actions.
  n_step: 1 # The target sums this many rewards before it bootstraps.
  reduction: mean # The loss is the mean or the sum over the batch.
  tau: 0.01 # The target network moves this fraction of the way to the online network. 1 is a hard update.
  target_period: 1 # The target network moves once in this many updates.
  average_rate: null # Evaluate a moving average of the weights, with this step size. null uses the latest weights.
  epsilon: # The probability of a random action: a number or a schedule.
    _target_: rltrain.schedules.Schedule
    kind: linear # constant, linear, cosine or per_episode.
    start: 1.0
    end: 0.05
    steps: 10_000 # The length of a linear or cosine decay, after warm-up. null lasts until trainer.schedule_steps.
    decay: 0.99 # per_episode multiplies the value by this after each episode.
  sequence_length: 8 # With network.memory: the steps in each sampled sequence, or episode for whole episodes.
  burn_in: 4 # With network.memory: the steps before each sequence, which only refresh the recurrent state.
  munchausen: false # Use a soft target, and add the scaled log-probability of the action to its reward.
  munchausen_alpha: 0.9 # The weight of that bonus.
  munchausen_tau: 0.03 # The temperature of the soft policy.
  munchausen_clip: 1.0 # The bonus is clipped to at least minus this, before munchausen_alpha weights it.
