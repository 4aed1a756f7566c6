# Hindsight replays each step with many goals, so more updates and a wider network pay off.
extends: auto/continuous
agent: {lr: 2.0e-3, batch_size: 256, forgetting: 0.0, twin_critics: false}
network: {hidden: [128, 128]}
trainer: {total_steps: 100_000, update_every: 2, eval_every: 10_000}
