extends: auto/continuous_calendar
trainer: {total_steps: 100_000, update_every: 1, eval_every: 10_000}
