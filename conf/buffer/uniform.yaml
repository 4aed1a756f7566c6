_target_: rltrain.buffers.UniformReplay
capacity: 100_000 # Steps, over all envs. An episode's last observation takes the room of one.
