# @package _global_
# Mnih et al. (2015). The rest of the family is this file with other switches.
defaults:
  - /agent/shared/every_agent@_global_
  - /agent/head: scalar
  - _self_

agent:
  _target_: rltrain.agents.DQN
  double: false # The online network picks the next action, and the target values it.
  dueling: false # Separate outputs for the state's value and the actions' advantages.
  noisy: false # Learned noise on the weights.
  noisy_sigma: 0.5 # Its first size.
  noise_hold: 0 # Steps for which each env acts on a draw of its own. 0 is a fresh draw each step, for all envs.
  n_step: 1 # Steps of reward before bootstrapping.
  reduction: mean # mean or sum, over the batch.
  tau: 0.01 # How far the target moves toward the network. 1 is a hard copy.
  target_period: 1 # Updates between moves of the target.
  average_rate: null # Play with a running average of the weights that moves this far each update, or null.
  epsilon: # The chance of a uniform action: a number or a schedule.
    _target_: rltrain.schedules.Schedule
    kind: linear # constant, linear, cosine or per_episode.
    start: 1.0
    end: 0.05
    steps: 10_000 # After warm-up, for linear and cosine. null is until trainer.schedule_steps.
    decay: 0.99 # The factor for each episode, for per_episode.
  sequence_length: 8 # With network.memory: the steps learned from in each sample, or episode.
  burn_in: 4 # With network.memory: the steps before those, which only refresh the stored state.
