_target_: rltrain.networks.ScalarHead
loss: huber # huber or mse.
huber_delta: 1.0 # The error at which the Huber loss turns linear.
