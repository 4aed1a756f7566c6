_target_: rltrain.optimizers.SGD
momentum: 0.0
weight_decay: 0.0
