_target_: rltrain.optimizers.Adam
betas: [0.9, 0.999]
eps: 1.0e-8
weight_decay: 0.0 # An L2 penalty, added to the gradient.
