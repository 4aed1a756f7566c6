# For an agent that learns from logged data alone. The spaces are the data's, and nothing is played.
defaults:
  - default
  - _self_

id: none
