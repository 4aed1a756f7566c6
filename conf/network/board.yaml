defaults:
  - auto
  - _self_

encoder:
  _target_: rltrain.networks.BoardLines
  channels: 32 # The width of each cell's code.
  reach: 3 # The cells that each one sees in each of the eight directions.
