_target_: rltrain.networks.ImplicitHead
quantiles: 8 # The quantile levels that are drawn for each step. Acting uses as many, evenly spaced.
kappa: 1.0 # The error at which the quantile Huber loss turns linear.
cosines: 64 # The number of cosine features that encode each quantile level.
