# CartPole with both velocities hidden. It takes memory to balance.
defaults:
  - default
  - _self_

id: CartPole-v1
wrappers:
  - _target_: rltrain.envs.KeepFeatures
    indices: [0, 2]
