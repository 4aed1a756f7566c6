# Small gains hide in noisy returns, so the targets sum fewer random rewards and the batches are larger.
extends: auto/continuous_endless
agent: {n_step: 2, batch_size: 256}
trainer: {total_steps: 300_000}
