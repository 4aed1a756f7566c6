_target_: rltrain.optimizers.RMSprop
alpha: 0.99 # The decay of the moving average of squared gradients.
eps: 1.0e-8
momentum: 0.0
centered: false # Divide by the gradient's standard deviation instead of its root mean square.
weight_decay: 0.0
