_target_: rltrain.buffers.Rollout
rollout_steps: 256 # Steps of each env between updates.
