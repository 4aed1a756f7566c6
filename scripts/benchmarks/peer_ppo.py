"""Run in Stable-Baselines3's environment, as `python -m benchmarks.peer_ppo ENV KWARGS SEED SECONDS EPISODE_SEEDS`.

Trains its PPO, with its defaults and VecNormalize, for that long. Its last line has the mean return and the steps.
"""

import json
import pkgutil
import sys
import time

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

if __name__ == "__main__":
    name, (kwargs, seed, seconds, episode_seeds) = sys.argv[1], map(json.loads, sys.argv[2:])
    torch.set_num_threads(1)

    def make() -> gym.Env:
        return pkgutil.resolve_name(name)(**kwargs) if ":" in name else gym.make(name, **kwargs)

    env = make()
    envs = VecNormalize(DummyVecEnv([make]), norm_obs=isinstance(env.observation_space, gym.spaces.Box))
    model, end = PPO("MlpPolicy", envs, seed=seed, device="cpu"), time.perf_counter() + seconds
    model.learn(10**9, lambda *_: time.perf_counter() < end)
    total = 0.0
    for episode_seed in episode_seeds:
        (observation, _), ends = env.reset(seed=episode_seed), [False]
        while not any(ends):
            action = model.predict(envs.normalize_obs(observation), deterministic=True)[0]
            observation, reward, *ends, _ = env.step(action if action.ndim else action.item())
            total += float(reward)
    print(total / len(episode_seeds), model.num_timesteps)
