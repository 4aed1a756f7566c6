agent:
  lr: 8.0e-3
  lr_schedule: linear
  average_rate: 0.0015 # The latest weights jitter at this rate, and crash more often.
  gamma: 0.992
  n_step: 5
  tau: 0.2
  noisy_sigma: 0.35
  noise_hold: 80 # The 100 points for coming to rest need 25 steps in a row with no engine.
  head: {targets: hl_gauss, atoms: 32, v_min: -180, v_max: 220}
  optimizer: {eps: 1.5e-4}
  epsilon: {start: 0.03, end: 0.03}
network: {hidden: [64, 64], layer_norm: true, init: orthogonal}
env: {num_envs: 16} # They share the cost of choosing actions.
buffer: {capacity: 150_000, alpha: 0.25, beta: {start: 0.85}}
trainer: {total_steps: 150_000, warmup_steps: 256, update_every: 4}
