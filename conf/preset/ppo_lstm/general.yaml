extends: ppo/general
