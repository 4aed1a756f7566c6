defaults:
  - _self_
  - env: CartPole-v1
  - buffer: uniform
  - network: auto
  - trainer: default
  - agent: auto

seed: 0 # Every source of randomness derives from it.
device: auto # auto, cpu, cuda, cuda:N or mps. auto is cuda if it works and the network is large enough to gain.
compile: auto # auto, true or false. auto compiles unless the run is short.
run_dir: null # null is a new directory under runs/.
resume: null # A run directory or a snapshot (checkpoint) to continue from.
init_from: null # A run directory or a snapshot whose weights start a new run.
trust_code: false # Lets a saved config name code that is not built in.
preset: auto # Tuned settings: auto, none, or a file under preset/, such as rainbow/LunarLander-v3.
candidates: {} # agent=auto fills this in, with the settings of each agent that it tries.

eval_env: # Where evaluation's env differs from training's. null is the same as under env.
  id: null # Another env with the same spaces.
  kwargs: {} # These are merged into env.kwargs.
  wrappers: null # These replace env.wrappers. [] leaves them all out.
  max_episode_steps: null # The time limit.

data: # Logged episodes to learn from.
  path: null # A table (CSV, TSV, xlsx or Parquet), or the directory of a Minari data set.
  columns: # A table's columns. Each row has what was seen, what was done, and the reward that followed.
    episode: null # Rows with the same value here are one episode. null is one for the whole table.
    time: null # The rows are put in this order. null keeps the file's.
    observation: null # A list. null takes the env's observation_names.
    action: null # A list. null takes the env's action_names.
    reward: null # What the step paid.
    terminated: null # A flag for a row after which no more reward can come.
    metrics: null # A list of further numbers or flags, as an env gives in its info.
    action_mask: null # A list, with a flag for each option.
    action_low: null # A list, with the lower bound of each continuous action in that step.
    action_high: null # The same for the upper bounds.
  categories: {} # A column's text values in the order of their numbers, as in {mode: [idle, eco, boost]}.
  decimal: null # A table's decimal mark, point or comma, if its numbers do not show that.
  share: 0.5 # For an off-policy agent, the share of each batch that comes from the data.
  clone_updates: auto # Updates that clone the data's policy before the first step. auto is 5,000 for PPO and PQN, else 0.
  imitation: 0.0 # The weight of a behaviour-cloning step after each update. It fades out. Try 1 if a clone gets worse.
  check_rewards: true # Refuse data whose rewards are plainly not those that the env pays for the same steps.
  held_out: 0.05 # For bc and iql, the share of the data that is kept out of training, for validation.
