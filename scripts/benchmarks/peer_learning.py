"""Run in Stable-Baselines3's environment, as `python -m benchmarks.peer_learning dqn|ppo SEED`.

Trains on LunarLander-v3 with RL Zoo's settings. Its last line has the steps and training seconds at the first
evaluation of 200 or more, or "inf" for both if the Zoo's budget ran out first.
"""

import math
import sys
import time

import gymnasium as gym
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.workloads import UNRENDERED

ENV, GOAL, EPISODES, EVAL_EVERY = "LunarLander-v3", 200, 10, 10_000
ZOO_DQN = {"learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0}
ZOO_DQN |= {"target_update_interval": 250, "train_freq": 4, "gradient_steps": -1}
ZOO_DQN |= {"exploration_fraction": 0.12, "exploration_final_eps": 0.1, "policy_kwargs": {"net_arch": [256, 256]}}
ZOO_PPO = {"n_steps": 1024, "batch_size": 64, "gae_lambda": 0.98, "gamma": 0.999, "n_epochs": 4, "ent_coef": 0.01}
ZOO = {"dqn": (DQN, ZOO_DQN, 1, 100_000), "ppo": (PPO, ZOO_PPO, 16, 1_000_000)}  # With the envs and the budget.


def evaluate(model: BaseAlgorithm) -> float:
    env, total = gym.make(ENV), 0.0
    for episode in range(EPISODES):
        (observation, _), ends = env.reset(seed=10_000 + episode), [False]
        while not any(ends):
            observation, reward, *ends, _ = env.step(model.predict(observation, deterministic=True)[0])
            total += float(reward)
    return total / EPISODES


class UntilGood(BaseCallback):
    """Evaluates just after an update, with the clock stopped."""

    def __init__(self) -> None:
        super().__init__()
        self.origin, self.evaluated_at = time.perf_counter(), 0
        self.result: tuple[float, float] | None = None

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps - self.evaluated_at >= EVAL_EVERY:
            self._evaluate()

    def _on_training_end(self) -> None:
        if self.result is None:
            self._evaluate()

    def _on_step(self) -> bool:
        return self.result is None

    def _evaluate(self) -> None:
        self.evaluated_at, seconds = self.model.num_timesteps, time.perf_counter() - self.origin
        score = evaluate(self.model)
        print(f"step {self.evaluated_at}, {seconds:.0f} s: {score:.0f}", flush=True)
        if score >= GOAL:
            self.result = self.evaluated_at, seconds
        self.origin = time.perf_counter() - seconds


if __name__ == "__main__":
    torch.set_num_threads(1)
    seed = int(sys.argv[2])
    algorithm, settings, envs, budget = ZOO[sys.argv[1]]
    env = make_vec_env(ENV, envs, seed=seed, env_kwargs=UNRENDERED)
    algorithm("MlpPolicy", env, seed=seed, device="cpu", **settings).learn(budget, callback := UntilGood())
    print(*callback.result or (math.inf, math.inf))
