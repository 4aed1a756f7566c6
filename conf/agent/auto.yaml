# @package _global_
# The default. rltrain looks at the env, and puts rainbow, sac or ppo in place of this file, with a preset from
# preset/auto/. A command that names no agent, and has a key that only dqn takes, gets dqn.
defaults:
  - dqn
  - _self_
