# Adam with little momentum, as CrossQ has it.
defaults:
  - adam
  - _self_

betas: [0.5, 0.999]
