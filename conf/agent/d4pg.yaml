# @package _global_
# Barth-Maron et al. (2018): D3PG fed by several workers.
defaults:
  - d3pg
  - _self_

env:
  num_envs: 4
