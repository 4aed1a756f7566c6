# @package _global_
# Sokota et al. (2023), for self-play.
defaults:
  - /agent/shared/every_agent@_global_
  - _self_
  - override /buffer: rollout

agent:
  _target_: rltrain.agents.MMD
  epochs: 2 # Passes over each rollout.
  q_lambda: 0.8 # 0 gives one-step targets, and 1 uses whole returns.
  entropy_coef: # The weight of the entropy, in the units of the returns that are learned: a number or a schedule.
    _target_: rltrain.schedules.Schedule
    kind: linear
    start: 0.3
    end: 0.03
    steps: null
    decay: 0.99
  inertia: 0.5 # The weight of the KL divergence from the last policy, in the same units. More takes smaller steps.
  pull: 0.2 # Each update also moves the policy this share of the way to its own moving average.
  average_rate: 0.05 # The step size of that average, which is the policy that is evaluated and handed over.
  residual_coef: 1.0 # The weight of a policy gradient on the values' errors. 0 trusts the values.
  value_coef: 0.25 # The weight of the values' squared error.
  epsilon: 0.05 # The probability of a random action: a number or a schedule.
  sequence_length: 16 # With network.memory: the steps that gradients flow back through.
buffer:
  rollout_steps: 32
env:
  num_envs: 16
trainer:
  warmup_steps: 0
  sparring: 0.0 # Its own pull does that work, and earlier policies would shift its equilibrium.
