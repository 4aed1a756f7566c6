# Andrychowicz et al. (2017), for envs with achieved_goal, desired_goal and compute_reward.
defaults:
  - prioritized
  - _self_

_target_: rltrain.buffers.HindsightReplay
strategy: future # A new goal is one that the episode reached later (future), at its end (final) or at any time (episode).
share: 0.8 # This share of each batch gets a new goal.
alpha: 0.0 # Above 0, steps are sampled by priority.
