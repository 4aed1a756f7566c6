# On top of agent=mmd and network=board, for a competition on a board where nothing is hidden.
extends: auto/open_game
agent:
  lr: 5.0e-3
  q_lambda: 0.4
  entropy_coef: {start: 0.15, end: 0.1}
  inertia: 0.3
  value_coef: 0.6
