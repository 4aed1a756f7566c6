"""The inventory's rule, with its two numbers tuned to the cheapest that reach a service level."""

import functools
import itertools
import statistics
from typing import Any

import inventory
import numpy as np

from scoring import judges

SERVICE_LEVEL = 0.99
DAYS_OF_COVER = np.arange(5, 9.1, 0.25)
QUANTITIES = (800, 1000, 1200)
EPISODES = 200


def rule(observation: Any) -> Any:
    return _order(*_tuned(), observation)


def _order(days: float, quantity: float, observation: Any) -> Any:
    *owned, forecast, _, days_left, _ = observation
    reorder = sum(owned) < days * forecast and days_left > 6
    return {"mode": inventory.SEA if reorder else inventory.NOTHING, "qty": np.float32([quantity])}


@functools.cache
def _tuned() -> tuple[float, float]:
    def merit(numbers: tuple[float, float]) -> tuple[bool, float]:
        env, act = inventory.Inventory(), functools.partial(_order, *numbers)
        episodes = [judges.play(env, act, seed=seed) for seed in range(EPISODES)]
        level = statistics.fmean(steps[-1][1]["service_level"] for steps in episodes)
        return level >= SERVICE_LEVEL, sum(reward for steps in episodes for reward, _ in steps)

    return max(itertools.product(DAYS_OF_COVER, QUANTITIES), key=merit)
