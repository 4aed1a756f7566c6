"""Training and judging several agents: a learner for each team, self-play, matches and ratings."""
