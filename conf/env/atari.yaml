# The settings behind every ALE/ id.
defaults:
  - default
  - _self_

max_episode_steps: 27000 # 30 minutes of play.
frame_stack: 4
atari:
  _target_: rltrain.envs.Atari
  frame_skip: 4 # Frames per action. The last two are max-pooled.
  screen_size: 84 # The screen becomes a grayscale square with sides of this many pixels.
  sticky_actions: 0.25 # The probability that a frame repeats the previous action.
  noop_max: 0 # Up to this many idle frames begin each episode.
  clip_rewards: true # Learn from rewards clipped to [-1, 1]. Reported returns are never clipped.
  end_on_life_loss: false # For learning, a lost life ends the episode, but the game goes on.
