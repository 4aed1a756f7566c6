# @package _global_
# Plans on a counted model, for one Discrete observation and one Discrete action.
defaults:
  - _self_
  - override /buffer: rollout

agent:
  _target_: rltrain.agents.Table
  gamma: 0.995 # The discount factor.
  optimism: 1.2 # In training, an action counts as this many standard errors better than its estimate.
  curiosity: # The probability of heading for what has been tried least: a number or a schedule.
    _target_: rltrain.schedules.Schedule
    kind: linear
    start: 1.0
    end: 0.01
    steps: 50_000
    decay: 0.99
env:
  num_envs: 8
trainer:
  warmup_steps: 0
