_target_: rltrain.networks.QuantileHead
quantiles: 32 # The number of quantiles of the return that are learned.
kappa: 1.0 # The error at which the quantile Huber loss turns linear.
