_target_: rltrain.networks.CategoricalHead
atoms: 51 # Evenly spaced returns from v_min to v_max.
v_min: -200.0 # The support must span the discounted returns that the env can give.
v_max: 200.0
targets: projected # projected (C51), or hl_gauss: a normal around the scalar target.
sigma: 0.75 # The spread of hl_gauss targets, in bins.
