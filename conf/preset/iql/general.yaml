extends: bc/general
agent: {scale_rewards: true, tau: 0.02}
