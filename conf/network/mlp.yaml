defaults:
  - auto
  - _self_

encoder: null
