# On top of agent=mmd, for a competition with hidden information. Its values are noisy, so it takes small steps.
extends: auto/open_game
agent:
  lr: 1.0e-3
  batch_size: 512
  q_lambda: 0.5
  entropy_coef: {start: 0.1, end: 0.04}
  inertia: 1.5
  residual_coef: 1.0
  pull: 0.3
  average_rate: 0.03
trainer: {total_steps: 2_000_000}
