extends: dqn/general
network: {hidden: [64]}
trainer: {update_every: 4}
