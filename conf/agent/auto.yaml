# @package _global_
# The default. rltrain looks at the env, and puts rainbow, sac or ppo in place of this file, with a preset from
# preset/auto/.
defaults:
  - dqn
  - _self_
