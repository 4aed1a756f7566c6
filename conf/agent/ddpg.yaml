# @package _global_
# Lillicrap et al. (2016). TD3, D3PG and D4PG are this file with other switches.
defaults:
  - /agent/shared/actor_critic@_global_
  - _self_

agent:
  _target_: rltrain.agents.DDPG
  twin_critics: false
  actor_period: 1 # Updates between steps of the actor and of both targets.
  target_noise: 0.0 # The spread of the noise on the target's action.
  target_noise_clip: 0.5 # Its greatest size.
  saturation_penalty: 0.0 # Times the actor's mean squared output before the tanh, added to its loss.
  noise: # The spread of the exploration noise, on actions scaled to [-1, 1]: a number or a schedule.
    _target_: rltrain.schedules.Schedule
    kind: linear
    start: 0.3
    end: 0.1
    steps: null
    decay: 0.99
  epsilon: 0.0 # The chance of a uniform action: a number or a schedule.
