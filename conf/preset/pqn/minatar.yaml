extends: pqn/general
agent: {batch_size: 128, epochs: 2, q_lambda: 0.65, epsilon: {steps: 100_000}}
network: {hidden: [128]}
env: {num_envs: 64}
trainer: {total_steps: 2_000_000, eval_every: 500_000, snapshot_every: 500_000}
