_target_: rltrain.optimizers.AdamW
betas: [0.9, 0.999]
eps: 1.0e-8
weight_decay: 0.01 # Shrinks the weights directly, not through the gradient.
