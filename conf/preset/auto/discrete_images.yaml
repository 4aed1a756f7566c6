# Convolutions are slow, and need a lower learning rate.
extends: auto/discrete
agent:
  lr: 5.0e-4
  batch_size: 64
  tau: 0.05
  munchausen: true # One action in one frame changes little, so the gaps between the values need widening.
  noisy_sigma: 0.1 # At this learning rate, larger or held noise would take most of the run to fade.
  noise_hold: 0
  head: {atoms: 32}
network: {hidden: [128]}
trainer: {update_every: 8}
