# The settings behind every ALE/ id.
defaults:
  - default
  - _self_

max_episode_steps: 27000 # 30 minutes of play.
frame_stack: 4
atari:
  _target_: rltrain.envs.Atari
  frame_skip: 4 # Frames per action. The last two are max-pooled.
  screen_size: 84 # The side of the gray square that the screen becomes.
  sticky_actions: 0.25 # The chance that a frame repeats the action before.
  noop_max: 0 # Up to this many idle frames begin each episode.
  clip_rewards: true # Learn from rewards clipped to [-1, 1]. Reported returns are never clipped.
  end_on_life_loss: false # A lost life ends the return that is learned, while the game goes on.
