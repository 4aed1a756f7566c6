"""Benchmark envs as a user might have written them, in arbitrary units."""

from typing import Any

import gymnasium as gym
import numpy as np


def in_other_units(name: str, reward_factor: float) -> gym.Env:
    """Each observation element gets a scale from 1e-3 to 1e3, and an offset of up to 300 times that scale."""
    env = gym.make(name)
    rng, shape = np.random.default_rng(0), env.observation_space.shape
    scale = 10 ** rng.uniform(-3, 3, shape)
    offset = scale * rng.uniform(-300, 300, shape)

    def convert(observation: Any) -> np.ndarray:
        return (observation * scale + offset).astype(np.float32)

    env = gym.wrappers.TransformObservation(env, convert, gym.spaces.Box(-np.inf, np.inf, shape))
    return gym.wrappers.TransformReward(env, lambda reward: reward * reward_factor)
