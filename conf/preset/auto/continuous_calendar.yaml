# For fixed-length episodes, whose gains are small and rewards noisy. Shorter returns and larger batches reduce noise.
extends: auto/continuous_endless
agent: {n_step: 2, batch_size: 256}
trainer: {total_steps: 300_000}
