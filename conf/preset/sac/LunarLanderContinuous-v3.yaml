agent:
  gamma: 0.993
  n_step: 3
  lr_schedule: linear
  tau: 0.02
  actor_hidden: [64, 64]
  normalize_observations: true
  reward_scale: 0.1
  temperature: 0.05
  target_entropy: 0.5 # At the usual -2, the agent can settle for hovering before it has ever landed.
network: {hidden: [96, 96], layer_norm: true}
buffer: {capacity: 160_000}
trainer: {total_steps: 160_000, update_every: 3}
