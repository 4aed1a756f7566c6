# As in auto/continuous_endless: in an env that never terminates, one critic learns faster than two.
extends: frugal/continuous
agent: {twin_critics: false, n_step: 3, forgetting: 0.0}
