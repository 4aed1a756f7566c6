# @package _global_
# Barth-Maron et al. (2018): D3PG with several actor processes that collect experience.
defaults:
  - d3pg
  - _self_

env:
  num_envs: 2
trainer:
  actors: 2 # With 0, the envs step in the learner's process and the run resumes exactly.
