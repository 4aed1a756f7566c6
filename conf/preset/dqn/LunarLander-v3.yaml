agent:
  gamma: 0.995
  batch_size: 128
  lr_schedule: linear
  lr_end_fraction: 0.05
  reward_scale: 0.1
  head: {loss: mse}
network: {layer_norm: true}
buffer: {capacity: 200_000}
trainer: {total_steps: 200_000, update_every: 2}
