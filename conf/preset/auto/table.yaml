# On top of agent=table.
trainer: {eval_every: 100_000, snapshot_every: 100_000}
