# @package _global_
# Kuznetsov et al. (2020), with two critics in place of their five.
defaults:
  - sac
  - _self_
  - override /agent/head: quantile

agent:
  dropped_quantiles: 2
  head: {quantiles: 25}
