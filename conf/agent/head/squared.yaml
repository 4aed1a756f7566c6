# The scalar head with the squared error, as actor-critics use it.
defaults:
  - scalar
  - _self_

loss: mse
