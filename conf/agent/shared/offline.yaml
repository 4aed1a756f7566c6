# @package _global_
# For agents that learn from data.path alone. One step is one update.
defaults:
  - /agent/shared/every_agent@_global_
  - _self_

agent:
  batch_size: 256
trainer:
  total_steps: 30_000
  warmup_steps: 0
  eval_every: 5000
