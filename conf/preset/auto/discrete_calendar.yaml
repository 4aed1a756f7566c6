# Small gains hide in noisy returns, so the targets sum fewer random rewards and the batches are larger.
extends: auto/discrete
agent: {n_step: 2, batch_size: 256}
