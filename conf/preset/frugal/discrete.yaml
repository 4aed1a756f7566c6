# On top of agent=rainbow. config/auto.py adds the settings that depend on the env.
extends: auto/discrete
agent:
  lr: 5.0e-3
  n_step: 3
  munchausen: true
  noisy: false # Its detours cost more steps than they save.
  epsilon: {start: 0.05}
trainer: {total_steps: 100_000, update_every: 1, updates_per_round: 2, eval_every: 10_000}
