agent:
  gamma: 0.993
  lr_schedule: linear
  tau: 0.02
  actor_hidden: [64, 64]
  actor_lr: 5.0e-4
  saturation_penalty: 0.1 # Without it, a side engine can stay on after touchdown, and the lander never comes to rest.
  normalize_observations: true
  head: {targets: hl_gauss, v_min: -160, v_max: 240}
  noise: {start: 0.4, end: 0.15}
network: {layer_norm: true}
env: {num_envs: 4}
buffer: {capacity: 200_000, beta: {start: 0.3, end: 0.3}}
trainer: {total_steps: 200_000, update_every: 2}
