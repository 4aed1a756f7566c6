defaults:
  - uniform
  - _self_

_target_: rltrain.buffers.PrioritizedReplay
alpha: 0.5 # A step is sampled in proportion to priority ^ alpha. 0 samples uniformly.
beta: # The exponent of the importance-sampling weights: a number or a schedule.
  _target_: rltrain.schedules.Schedule
  kind: linear
  start: 0.4
  end: 1.0
  steps: null
  decay: 1.0
epsilon: 1.0e-6 # Added to each error to make its priority.
normalize: batch # Importance-sampling weights are divided by the largest in the batch, or in the whole buffer.
