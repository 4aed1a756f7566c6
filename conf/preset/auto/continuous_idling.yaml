# For rewards that are mostly luck, with env.subtract_idle. What remains is small and noisy, so it learns with more care.
extends: auto/continuous_endless
agent: {n_step: 1, lr: 1.5e-3}
network: {hidden: [128, 128]}
