extends: dqn/general
agent: {n_step: 3, head: {kappa: 0.1}}
