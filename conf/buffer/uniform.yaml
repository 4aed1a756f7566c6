_target_: rltrain.buffers.UniformReplay
capacity: 100_000 # Steps stored, over all envs. Each episode's last observation takes the room of one step.
