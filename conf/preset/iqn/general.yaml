extends: dqn/general
agent: {n_step: 3}
