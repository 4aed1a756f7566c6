# Hessel et al. (2018). This preset has never been run to its end.
agent:
  lr: 6.25e-5
  optimizer: {eps: 1.5e-4}
  head: {v_min: -10, v_max: 10}
  batch_size: 32
  tau: 1.0
  target_period: 2000
  epsilon: {start: 0.0, end: 0.0}
  eval_epsilon: 0.001
network: {hidden: [512]}
buffer: {capacity: 1_000_000}
env: {atari: {end_on_life_loss: true}}
trainer: {total_steps: 50_000_000, warmup_steps: 20_000, update_every: 4, eval_every: 250_000, snapshot_every: 250_000}
