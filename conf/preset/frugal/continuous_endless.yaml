# As in auto/continuous_endless: with no fall to be cautious of, one critic learns sooner than two.
extends: frugal/continuous
agent: {twin_critics: false, n_step: 3, forgetting: 0.0}
