# For sets and graphs. Their layers take most of the time, so the actor and the critic share them.
extends: auto/ppo
agent: {shared_torso: true, average_rare_losses: false, epochs: 3, lr: 3.0e-3, gae_lambda: 0.8, entropy_coef: 0.003}
trainer: {total_steps: 500_000, eval_every: 50_000, eval_episodes: 32, eval_envs: 32, snapshot_every: 100_000}
