extends: auto/continuous_goals
trainer: {update_every: 1}
