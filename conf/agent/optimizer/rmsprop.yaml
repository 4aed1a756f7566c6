_target_: rltrain.optimizers.RMSprop
alpha: 0.99 # The decay of the mean square.
eps: 1.0e-8
momentum: 0.0
centered: false # Divide by the gradient's spread rather than its size.
weight_decay: 0.0
