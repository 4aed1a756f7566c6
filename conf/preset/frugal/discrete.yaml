extends: auto/discrete
agent: {lr: 3.0e-3, tau: 0.05, batch_size: 128, average_rate: 0.002}
network: {hidden: [128, 128]}
env: {num_envs: 4}
trainer: {total_steps: 100_000, update_every: 1, eval_every: 10_000}
