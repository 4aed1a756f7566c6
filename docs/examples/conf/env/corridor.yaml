defaults:
  - default
  - _self_

id: corridor:Corridor-v0
kwargs: {length: 7}
wrappers:
  - _target_: corridor.StepCost
    cost: 0.05
