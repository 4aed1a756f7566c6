extends: sac/general
agent: {head: {kappa: 0.1}}
