_target_: rltrain.training.Settings
# Every *_steps and *_every counts env steps, summed over all envs.

total_steps: 100_000 # The first budget to be reached ends the run. null turns one off.
max_updates: null # A budget in updates.
max_minutes: null # A budget in time spent in the loop, over all resumes.
stop_at_return: null # Stop at the first evaluation whose mean is at least this.
schedule_steps: null # Where schedules with no length of their own end. null is the run's first total_steps.

warmup_steps: 1000 # Uniform random actions before the first update.
update_every: 1 # Steps between rounds of updates.
updates_per_round: 1 # Updates in each round.

eval_every: 10_000 # 0 leaves only the final evaluation.
eval_episodes: 10 # 0 turns evaluation off.
eval_envs: 10 # The most envs that an evaluation opens at once.
eval_max_steps: 10_000 # Cuts evaluation episodes of an env with no time limit.
eval_video: false # Also film the first episode of each evaluation, for TensorBoard.

snapshot_every: 25_000 # 0 leaves only the snapshot at the end or at a signal.
keep_snapshots: 3 # Older ones are deleted.
snapshot_buffer: true # false makes snapshots small, and resuming inexact.

log_every: 1000 # Training metrics to TensorBoard. 0 leaves only the final ones.
histogram_every: 0 # Histograms of weights, TD errors and predicted returns. 0 is never.
threads: auto # For PyTorch. auto is 2 for wide networks and images if there is a core to spare, and otherwise 1.
callbacks: [] # Each with a _target_.

actors: 0 # Processes that each step env.num_envs envs. 0 collects in the learner's own, which alone resumes exactly.
actor_backend: process # process, or ray for a cluster.
ray_address: null # The cluster's HOST:PORT, or auto on one of its nodes.
actor_batch_steps: 32 # Steps in each message from an actor.
publish_every: 128 # Steps between versions of the weights that actors get.
actor_spread: 2.0 # Actors' exploration runs from this many times the agent's down to this many times less.
actor_restarts: 3 # Dead actors that are replaced before the run fails.
