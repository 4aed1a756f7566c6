# @package _global_
# Like auto, for an env whose steps are dear: its presets, in preset/frugal/, spend more arithmetic on each step.
defaults:
  - dqn
  - _self_
