# For an env with no preset of its own, in whatever units it comes.
agent:
  scale_rewards: true
  normalize_observations: auto
  lr_schedule: linear
  tau: 0.1
  average_rate: 0.001 # This steadies the policy that is evaluated, and does not change training.
network: {hidden: [64, 64], layer_norm: true}
trainer: {update_every: 2}
