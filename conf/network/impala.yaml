defaults:
  - auto
  - _self_

hidden: [256]
encoder:
  _target_: rltrain.networks.ImpalaCNN
  channels: [16, 32, 32] # The output channels of each stage of the encoder.
