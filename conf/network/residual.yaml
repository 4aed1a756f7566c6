# Lee et al. (2025), SimBa.
defaults:
  - auto
  - _self_

hidden: [64]
residual: true
