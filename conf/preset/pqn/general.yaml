# For an env with no preset of its own, in whatever units it comes.
agent:
  scale_rewards: true
  normalize_observations: auto
  lr: 1.0e-3
  lr_schedule: linear
  epsilon: {end: 0.2} # With no replay, the agent must keep visiting bad states, or it forgets their values.
network: {hidden: [64, 64]}
trainer: {total_steps: 300_000, eval_every: 25_000}
