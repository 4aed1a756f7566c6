"""An env with images that is small enough for an eager run."""

from typing import Any

import gymnasium as gym
import numpy as np

SIDE = 8


class Dot(gym.Env):
    """Say in which half of the image the dot is."""

    observation_space, action_space = gym.spaces.Box(0, 255, (SIDE, SIDE, 1), np.uint8), gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return self.draw(), {}

    def step(self, action: Any) -> Any:
        reward = float(action == (self.column >= SIDE // 2))
        return self.draw(), reward, bool(self.np_random.random() < 0.1), False, {}

    def draw(self) -> np.ndarray:
        row, self.column = self.np_random.integers(SIDE, size=2)
        image = np.zeros((SIDE, SIDE, 1), np.uint8)
        image[row, self.column] = 255
        return image
