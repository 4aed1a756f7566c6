extends: pqn/general
agent: {batch_size: 128, epochs: 2, epsilon: {end: 0.05, steps: 100_000}}
network: {hidden: [128]}
env: {num_envs: 64}
trainer: {total_steps: 5_000_000, eval_every: 500_000, snapshot_every: 500_000}
