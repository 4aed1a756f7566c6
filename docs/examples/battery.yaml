env: battery:BoundedBattery
env.kwargs: {pays: saving}
env.metrics: {over: mean}
data:
  path: battery_log.xlsx
  columns: {episode: Week, time: Time, reward: Saving, action_low: Lowest, action_high: Highest}
trainer:
  total_steps: 100_000
  constraints: {over: {max: 0.01}}
  baselines: [battery:rule]
