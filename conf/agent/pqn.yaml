# @package _global_
# Gallici et al. (2025).
defaults:
  - /agent/shared/every_agent@_global_
  - _self_
  - override /buffer: rollout

agent:
  _target_: rltrain.agents.PQN
  lr: 5.0e-4
  epochs: 4 # Passes over each rollout.
  q_lambda: 0.65 # 0 gives one-step targets, and 1 uses whole returns.
  epsilon: # The probability of a random action: a number or a schedule.
    _target_: rltrain.schedules.Schedule
    kind: linear
    start: 1.0
    end: 0.05
    steps: 20_000
    decay: 0.99
  sequence_length: 16 # With network.memory: the steps that gradients flow back through.
buffer:
  rollout_steps: 32
env:
  num_envs: 16
network:
  layer_norm: true # It keeps Q-learning stable without a target network.
trainer:
  warmup_steps: 0
