# For hidden state and for deadlines. It takes losses as they come, in case their chance is hard to fit.
extends: auto/ppo
agent: {average_rare_losses: false, gae_lambda: 0.9, entropy_coef: 0.005}
network: {activation: tanh, layer_norm: false} # It learns a hidden delay more exactly than with ppo's network.
trainer: {total_steps: 200_704, eval_every: 50_176}
