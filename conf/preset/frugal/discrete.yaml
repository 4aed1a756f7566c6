# On top of agent=rainbow. rltrain/choosing/ adds the settings that depend on the env.
extends: auto/discrete
agent:
  lr: 5.0e-3
  n_step: 3
  munchausen: true
  noisy: false # Exploring by noisy layers takes more steps than epsilon-greedy does here.
  epsilon: {start: 0.05}
trainer: {total_steps: 100_000, update_every: 1, updates_per_round: 2, eval_every: 10_000}
