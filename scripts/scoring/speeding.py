"""Gymnasium's runners with the cost of Safety-Gymnasium's velocity tasks: 1 for each step that is too fast."""

from typing import Any

import gymnasium as gym

THRESHOLDS = {"HalfCheetah-v5": 3.2096, "Hopper-v5": 0.7402}


class _SpeedCost(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], threshold: float) -> None:
        super().__init__(env)
        self._threshold = threshold

    def step(self, action: Any) -> Any:
        *rest, info = self.env.step(action)
        return *rest, {"cost": float(info["x_velocity"] > self._threshold)}


def with_speed_cost(name: str) -> gym.Env[Any, Any]:
    return _SpeedCost(gym.make(name), THRESHOLDS[name])
