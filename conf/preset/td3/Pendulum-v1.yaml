agent: {gamma: 0.98, lr: 2.0e-3, lr_schedule: linear, lr_end_fraction: 0.1, tau: 0.01}
network: {hidden: [64, 64]}
trainer: {total_steps: 20_000, eval_every: 5000}
