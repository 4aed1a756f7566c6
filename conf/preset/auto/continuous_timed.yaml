# For plans with a last day, whose gains are small and rewards noisy. Larger batches of recent steps reduce the noise.
extends: auto/continuous_endless
agent: {batch_size: 256}
trainer: {total_steps: 300_000}
