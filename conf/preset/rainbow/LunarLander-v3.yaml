agent:
  lr: 8.0e-3
  lr_schedule: linear
  average_rate: 0.0015 # At this high learning rate the latest weights jitter, and crash more often than their average.
  gamma: 0.992
  n_step: 5
  tau: 0.2
  noisy_sigma: 0.35
  noise_hold: 80 # Held noise repeats actions. The 100 points for coming to rest need 25 steps in a row with no engine.
  head: {targets: hl_gauss, atoms: 32, v_min: -180, v_max: 220}
  optimizer: {eps: 1.5e-4}
  epsilon: {start: 0.03, end: 0.03}
network: {hidden: [64, 64], layer_norm: true, init: orthogonal}
env: {num_envs: 16} # One forward pass chooses the actions of all envs, which saves time.
buffer: {capacity: 150_000, alpha: 0.25, beta: {start: 0.85}}
trainer: {total_steps: 150_000, warmup_steps: 256, update_every: 4}
