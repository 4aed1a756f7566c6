env: inventory:Inventory
env.metrics: {shortage: sum} # Add this one up over each episode's days.
trainer:
  total_steps: 300_000
  baselines: [inventory:rule]
