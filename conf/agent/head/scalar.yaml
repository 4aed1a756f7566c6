_target_: rltrain.networks.ScalarHead
loss: huber # huber or mse.
huber_delta: 1.0 # Where the Huber loss turns linear.
