defaults:
  - auto
  - _self_

hidden: [256]
encoder:
  _target_: rltrain.networks.SmallCNN
  contrast: 5.0 # Amplifies the differences between an image's channels, which for stacked frames are what moves.
