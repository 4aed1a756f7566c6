# @package _global_
# Pomerleau (1988).
defaults:
  - /agent/shared/offline@_global_
  - _self_
  - override /env: none

agent:
  _target_: rltrain.agents.BC
  sequence_length: 16 # With network.memory: the steps in each sampled sequence.
  burn_in: 16 # With network.memory: the steps before each sequence, which only build up the recurrent state.
