_target_: rltrain.networks.CategoricalHead
atoms: 51 # The number of evenly spaced returns from v_min to v_max.
v_min: -200.0 # v_min and v_max must span the discounted returns, after agent.reward_scale.
v_max: 200.0
targets: projected # projected (C51), or hl_gauss: a Gaussian around the scalar target.
sigma: 0.75 # The standard deviation of hl_gauss targets, in bins.
