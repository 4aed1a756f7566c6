# The lower of two critics guards against overrating the states before a fall. With no fall, it only slows learning.
extends: auto/continuous
agent:
  twin_critics: false
  critic_updates: 2
  forgetting: 0.0 # A rare reward must go on setting the scale.
trainer: {total_steps: 250_000, update_every: 2}
