# @package _global_
# Like auto, for an env whose steps are expensive: its presets, in preset/frugal/, compute more for each step.
defaults:
  - dqn
  - _self_
