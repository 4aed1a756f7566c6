extends: frugal/continuous
agent: {forgetting: 0.0}
