extends: auto/discrete_images
trainer: {total_steps: 100_000, update_every: 2, eval_every: 10_000}
