env: battery:BoundedBattery
env.kwargs: {pays: saving}
env.metrics: {over: mean}
data:
  path: battery_log.xlsx
  columns: {episode: Week, time: Time, reward: Saving, action_low: Lowest, action_high: Highest}
  share: 0.05 # Twelve weeks are few, so they fill little of each batch.
  imitation: 0 # It starts as a clone of the rule, and is then free to leave that.
trainer:
  constraints: {over: {max: 0.015}}
  baselines: [battery:rule]
