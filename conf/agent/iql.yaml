# @package _global_
# Kostrikov, Nair and Levine (2022).
defaults:
  - /agent/shared/offline@_global_
  - _self_
  - override /env: none

agent:
  _target_: rltrain.agents.IQL
  expectile: 0.7 # 0.5 values a state by its mean logged action, and values near 1 by its best.
  inverse_temperature: 3.0 # A logged action's loss has the weight exp(inverse_temperature * advantage).
  max_weight: 100.0 # That weight is at most this.
  n_step: 1 # The target sums this many rewards before it bootstraps.
  tau: 0.005 # The target critics move this fraction of the way to the online critics.
