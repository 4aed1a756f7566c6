agent:
  lr_schedule: linear
  n_step: 8
  tau: 0.02
  head: {loss: mse}
  epsilon: {steps: 5000}
network: {hidden: [64, 64], layer_norm: true}
trainer: {total_steps: 50_000}
