defaults:
  - auto
  - _self_

hidden: [128]
encoder:
  _target_: rltrain.networks.GridCNN
  channels: 16 # The output channels of the encoder's one convolution.
