# For plans with a last day, whose gains are small and rewards noisy. Larger batches of recent steps reduce the noise.
extends: auto/discrete
agent:
  n_step: 2
  batch_size: 256
  forgetting: 2.0
  noise_hold: 0
  epsilon: {start: 0.0} # After the warm-up, one held random action would spoil the rest of the plan.
