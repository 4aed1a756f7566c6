_target_: rltrain.optimizers.Adam
betas: [0.9, 0.999]
eps: 1.0e-8
weight_decay: 0.0 # Added to the gradient.
