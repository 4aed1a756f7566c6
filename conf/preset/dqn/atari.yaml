# Mnih et al. (2015). This preset has never been run to its end.
choices: {agent/optimizer: rmsprop}
agent:
  lr: 2.5e-4
  # The paper sums the gradient over the batch of 32, and adds 0.01 inside RMSprop's square root.
  # Here eps is added outside the root, so it is sqrt(0.01) = 0.1.
  optimizer: {alpha: 0.95, eps: 0.1, centered: true}
  reduction: sum
  clip_norm: null
  batch_size: 32
  tau: 1.0
  target_period: 2500 # 2,500 updates are 10,000 env steps.
  epsilon: {end: 0.1, steps: 1_000_000}
  eval_epsilon: 0.05
network: {hidden: [512]}
buffer: {capacity: 1_000_000}
env: {atari: {end_on_life_loss: true}}
trainer: {total_steps: 50_000_000, warmup_steps: 50_000, update_every: 4, eval_every: 250_000, snapshot_every: 250_000}
