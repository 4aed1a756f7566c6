# Convolutions are slow, and need a lower learning rate.
extends: auto/continuous
agent:
  lr: 5.0e-4
  batch_size: 32
  actor_hidden: null
network: {hidden: [128]}
trainer: {update_every: 8}
