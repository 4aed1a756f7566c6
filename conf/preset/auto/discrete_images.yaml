# Convolutions are slow, and need a lower learning rate.
extends: auto/discrete
agent:
  lr: 5.0e-4
  batch_size: 32
network: {hidden: [128]}
trainer: {update_every: 8}
