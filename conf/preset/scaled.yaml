# The settings in reward units, for a run with agent.scale_rewards=true. Its returns then lie within about -4 to 4.
# Each applies if the agent has that key, and the user has not set it.
agent:
  head: {v_min: -5.0, v_max: 5.0, kappa: 0.1}
  temperature: 0.01
  inverse_temperature: 75.0
  munchausen_tau: 0.003
  munchausen_clip: 0.1
  reward_scale: 1.0
  normalize_rewards: false
