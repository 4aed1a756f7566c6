defaults:
  - auto
  - _self_

hidden: [512]
encoder:
  _target_: rltrain.networks.NatureCNN
