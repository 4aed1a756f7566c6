extends: auto/discrete_goals
trainer: {update_every: 1}
