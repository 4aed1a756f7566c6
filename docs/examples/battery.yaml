env: battery:BoundedBattery
env.kwargs: {pays: saving}
env.metrics: {over: mean}
data:
  path: battery_log.xlsx
  columns: {episode: Week, time: Time, reward: Saving, action_low: Lowest, action_high: Highest}
trainer:
  constraints: {over: {max: 0.015}}
  baselines: [battery:rule]
