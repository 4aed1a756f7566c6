_target_: rltrain.training.Settings
# Every *_steps and *_every counts env steps, summed over all envs.

total_steps: 100_000 # This and the next three are budgets. The first one reached ends the run; null turns one off.
max_updates: null # Stop after this many updates.
max_minutes: null # Stop after this much time in the training loop, summed over all resumes.
stop_at_return: null # Stop at the first evaluation whose mean return is at least this.
schedule_steps: null # Schedules with no length of their own end at this step. null is the run's initial total_steps.

warmup_steps: 1000 # The agent takes this many random actions before its first update.
update_every: 1 # Steps between rounds of updates.
updates_per_round: 1 # Updates in each round.

eval_every: 10_000 # Steps between evaluations. 0 leaves only the final one.
eval_episodes: 10 # Episodes in each evaluation. 0 turns evaluation off.
eval_envs: 10 # The most envs that an evaluation opens at once.
eval_max_steps: 10_000 # Truncates evaluation episodes of an env with no time limit.
eval_video: false # Also film the first episode of each evaluation, for TensorBoard.
objective: return # What picks best/ and ranks sweeps: return, or a name in the env's info. -NAME minimizes.
constraints: {} # Limits on the means of metrics, as in {over: {max: 0.01}, service_level: {min: 0.95}}.
baselines: [] # Score these beside the agent: random, or MODULE:FUNCTION.

sparring: 0.25 # In self-play, the share of episodes in which one side meets an earlier policy.
central_critic: true # In a game with allies, PPO's critic sees the env's state or all observations.

snapshot_every: 25_000 # Steps between snapshots (checkpoints). 0 saves one only at the end or at a signal.
keep_snapshots: 3 # Keep this many snapshots, and delete older ones.
snapshot_buffer: true # Save the buffer too. false makes snapshots small, but resuming inexact.

log_every: 1000 # Steps between writes of training metrics to TensorBoard. 0 writes only the final ones.
histogram_every: 0 # Steps between histograms of weights, TD errors and predicted returns. 0 writes none.
trackers: [] # Also log to these: mlflow, wandb, or a class that _target_ names.
threads: auto # auto is 2 for a compiled run on large images if there is a second core, and otherwise 1.
callbacks: [] # Each callback names its class with _target_.

actors: 0 # Extra processes that each step env.num_envs envs. Only with 0 does a run resume exactly.
actor_backend: process # process, or ray for a cluster.
ray_address: null # The cluster's HOST:PORT, or auto on one of its nodes.
actor_batch_steps: 32 # Steps in each message from an actor.
publish_every: 128 # The actors get new weights every this many steps.
actor_spread: 2.0 # The first actor's exploration is multiplied by this, and the last actor's is divided by it.
actor_restarts: 3 # Up to this many dead actors are replaced. One more death fails the run.
