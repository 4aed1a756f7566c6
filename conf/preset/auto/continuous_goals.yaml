# Each step can be learned from under many goals, so it earns more updates, of a wider network.
extends: auto/continuous
agent: {lr: 2.0e-3, batch_size: 256, forgetting: 0.0, twin_critics: false}
network: {hidden: [128, 128]}
trainer: {total_steps: 100_000, update_every: 2, eval_every: 10_000}
