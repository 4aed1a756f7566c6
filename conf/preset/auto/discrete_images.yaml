# Convolutions are slow, and need a lower learning rate.
extends: auto/discrete
agent:
  lr: 1.0e-3
  batch_size: 32
  noisy: false # At this learning rate, noisy layers would take most of the run to reduce their noise.
  epsilon: {start: 0.1, end: 0.01, steps: 100_000}
network: {hidden: [256]}
trainer: {update_every: 8}
