# For plans with a last day, whose gains are small and rewards noisy. Larger batches of recent steps reduce the noise.
extends: auto/continuous_endless
agent: {n_step: 3, batch_size: 256, choice_entropy: 0.1}
