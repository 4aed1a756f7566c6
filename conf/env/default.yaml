_target_: rltrain.envs.EnvFactory
id: ??? # A registered id, or my_module:MyEnv-v0 to import the module that registers it.
num_envs: 1 # Copies that step together.
kwargs: {} # For gymnasium.make.
wrappers: [] # Each with a _target_, applied in order.
max_episode_steps: null # The time limit. null keeps the env's own.
frame_stack: 1 # Observations that the agent sees at once.
action_mask: true # Use the env's action masks if it has any.
subprocess: false # Step each copy in a process of its own, for slow simulators.
restore: replay # On resume, replay the episodes in progress, or reset and never repeat an action.
atari: null # Preprocessing, set for ALE/ ids.
