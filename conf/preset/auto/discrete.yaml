# On top of agent=rainbow. rltrain/choosing/ adds the settings that depend on the env.
agent:
  scale_rewards: true
  normalize_observations: auto
  forgetting: 0.5 # Otherwise the worst episodes of the warm-up would set the reward scale for the whole run.
  lr: 7.0e-3
  lr_schedule: linear
  average_rate: 0.002 # The latest weights jitter at this learning rate.
  n_step: 5
  tau: 0.2
  noisy_sigma: 0.35
  noise_hold: 80
  holding_envs: 0.5
  head: {targets: hl_gauss, atoms: 64}
  optimizer: {eps: 1.5e-4}
  epsilon: {start: 0.02, end: 0.0, steps: null}
network: {hidden: [64, 64], layer_norm: true, init: orthogonal}
env: {num_envs: 16} # One forward pass chooses the actions of all envs.
buffer: {alpha: 0.25, beta: {start: 0.85}}
trainer: {total_steps: 300_000, update_every: 4, eval_every: 25_000}
