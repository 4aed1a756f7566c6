agent:
  gamma: 0.995
  n_step: 5
  noisy_sigma: 0.25
  tau: 0.02
  lr_schedule: linear
  normalize_observations: true
  head: {targets: hl_gauss, v_min: -180, v_max: 280}
  optimizer: {eps: 1.5e-4}
  epsilon: {start: 0.06, end: 0.06}
network: {layer_norm: true}
env: {num_envs: 8} # They share the cost of choosing actions.
# A beta that stays low leaves the rare crashes overweighted, which makes for softer landings.
buffer: {capacity: 150_000, beta: {start: 0.3, end: 0.3}}
trainer: {total_steps: 150_000, update_every: 2}
