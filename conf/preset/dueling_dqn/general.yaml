extends: dqn/general
