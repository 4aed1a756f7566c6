_target_: rltrain.networks.QuantileHead
quantiles: 32 # How many are learned.
kappa: 1.0 # Where the quantile Huber loss turns linear.
