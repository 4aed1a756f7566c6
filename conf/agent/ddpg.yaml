# @package _global_
# Lillicrap et al. (2016). TD3, D3PG and D4PG are this file with other switches.
defaults:
  - /agent/shared/actor_critic@_global_
  - _self_

agent:
  _target_: rltrain.agents.DDPG
  twin_critics: false
  actor_period: 1 # The actor and both target networks are updated once in this many updates.
  target_noise: 0.0 # The standard deviation of the smoothing noise on the target's action.
  target_noise_clip: 0.5 # That noise is clipped to plus or minus this.
  saturation_penalty: 0.0 # Weights a loss on the actor's squared output before the tanh, to free stuck actions.
  noise: # The standard deviation of the exploration noise, on actions scaled to [-1, 1]: a number or a schedule.
    _target_: rltrain.schedules.Schedule
    kind: linear
    start: 0.3
    end: 0.1
    steps: null
    decay: 0.99
  epsilon: 0.0 # The probability of a random action: a number or a schedule.
