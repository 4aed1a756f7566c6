# Hindsight replays each step with many goals, so more updates and a wider network pay off.
extends: auto/discrete
agent: {lr: 3.0e-3, batch_size: 128, head: {atoms: 32}, forgetting: 0.0}
network: {hidden: [256]}
env: {num_envs: 8}
buffer: {alpha: 0.0}
trainer: {total_steps: 100_000, update_every: 2, eval_every: 10_000}
