"""Run in Stable-Baselines3's environment, as `-m benchmarks.peer_ppo ENV KWARGS SEED SECONDS EPISODE_SEEDS JUDGE`.

Trains its PPO, with its defaults and VecNormalize, for that long. Its last line has the score and the steps.
"""

import json
import pkgutil
import re
import sys
import time
from typing import Any

import gymnasium as gym
import torch
from scoring import judges
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

if __name__ == "__main__":
    name, (kwargs, seed, seconds, episode_seeds, judge) = sys.argv[1], map(json.loads, sys.argv[2:])
    torch.set_num_threads(1)

    def make() -> gym.Env:
        is_id = re.search(r"-v\d+$", name)
        return gym.make(name, **kwargs) if is_id else pkgutil.resolve_name(name)(**kwargs)

    env = make()
    envs = VecNormalize(DummyVecEnv([make]), norm_obs=isinstance(env.observation_space, gym.spaces.Box))
    model, end = PPO("MlpPolicy", envs, seed=seed, device="cpu"), time.perf_counter() + seconds
    model.learn(10**9, lambda *_: time.perf_counter() < end)

    def act(observation: Any) -> Any:
        action = model.predict(envs.normalize_obs(observation), deterministic=True)[0]
        return action if action.ndim else action.item()

    if judge:
        score = getattr(judges, judge)(env, lambda: act)
    else:
        score = sum(reward for x in episode_seeds for reward, _ in judges.play(env, act, seed=x)) / len(episode_seeds)
    print(score, model.num_timesteps)
