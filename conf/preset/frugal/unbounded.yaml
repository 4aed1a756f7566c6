# On top of agent=ppo.
extends: auto/unbounded
agent: {epochs: 20}
trainer: {total_steps: 100_000, eval_every: 10_000}
