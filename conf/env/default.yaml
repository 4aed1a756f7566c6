_target_: rltrain.envs.EnvFactory
id: ??? # A registered id, or my_module:MyEnv-v0 to import the module that registers it.
num_envs: 1 # The number of copies of the env that step together.
kwargs: {} # Arguments for gymnasium.make.
wrappers: [] # Wrappers are applied in order. Each names its class with _target_.
max_episode_steps: null # The time limit. null keeps the env's own.
frame_stack: 1 # The agent sees this many recent observations at once.
history: 0 # The policy remembers this many observations and actions, and a summary of its episode.
clock: null # The policy counts the steps of its episode, which has this many.
finite_horizon: false # Learn as if nothing came after a time limit. The agent then needs to see the time.
subtract_idle: false # Learn from the reward less what a constant action earns on the same seed. It doubles the steps.
action_mask: true # Use the env's action masks if it has any.
action_bounds: true # Use the bounds that the env gives for each step's amounts, if it gives any.
observation_names: null # A name for each element of the observation. null takes those in the env's metadata.
action_names: null # The same for the action. For a Discrete one, it may have a name for each option.
vector: false # Step the env's own vector form. A VectorEnv class needs no such setting.
subprocess: false # Step the copies in other processes, for slow simulators.
workers: auto # With subprocess, the number of those processes. auto gives each copy of your own env one process.
restore: replay # On resume, replay repeats the actions of unfinished episodes, and reset starts new episodes.
on_error: null # stop or skip, for an env that raises or dies. null stops, but skips steps slower than step_timeout.
step_timeout: null # With subprocess, the seconds after which a step or reset counts as hung. null waits forever.
max_errors: 100 # The most failures that are skipped. One more stops the run.
metrics: {} # Names in info to sum or average over each episode's steps, as in {stockout: sum, speed: mean}.
sets: [] # The keys of padded Boxes whose rows are the elements of a set. A row of zeros is padding.
action_picks: null # The key of the set whose element a Discrete action picks. null takes that in the env's metadata.
set_room: {} # The most elements of each set in training, as in {jobs: 200}. By default, random play shows that.
teams: {} # In a game, the agents that share a policy, as in {red: [agent_0, agent_1]}. {} groups them by their ids.
opponents: {} # In a game, the teams that do not learn, and what plays each: random, MODULE:FUNCTION or a run.
game: auto # Whether a game is a cooperation or a competition. auto tells from the rewards of random play.
atari: null # Preprocessing, set for ALE/ ids.
