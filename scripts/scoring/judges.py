"""Scores other than the mean return. They also run in Stable-Baselines3's environment, so they do not use rltrain."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

SHARE_EPISODES = 300
Act = Callable[..., Any]
Begin = Callable[[], Act]
"""Gives the policy, ready for a new episode."""


def share(env: gym.Env, begin: Begin) -> float:
    """Of the way from random play to the problem's `best` actions, on the same episodes."""
    problem = env.unwrapped
    problem.charges_mean_loss = True
    problem.action_space.seed(0)
    players = (begin, lambda: lambda _: problem.action_space.sample(), lambda: lambda _: problem.best)
    own, random, best = (
        sum(reward for seed in range(SHARE_EPISODES) for reward, _ in play(problem, player(), seed=seed))
        for player in players
    )
    return (own - random) / (best - random)


def weekly_saving(trained_on: gym.Env, begin: Begin) -> float:
    """In EUR, against an idle battery, over the consecutive weeks of the year that training has not seen."""
    return float(np.mean([sum(info["saving"] for info in week) for week in _second_year(trained_on, begin)]))


def hours_over(trained_on: gym.Env, begin: Begin) -> float:
    """Their share of the same weeks."""
    return float(np.mean([info["over"] for week in _second_year(trained_on, begin) for info in week]))


def _second_year(trained_on: gym.Env, begin: Begin) -> list[list[dict]]:
    import battery

    env = type(trained_on.unwrapped)(year=2)
    weeks = [play(env, begin(), options={"start": int(hour)}) for hour in env.first_hours[:: battery.WEEK]]
    return [[info for _, info in week] for week in weeks]


def survival(env: gym.Env, begin: Begin) -> float:
    """ICU-Sepsis's exact expected return, for a policy that keeps no state."""
    dynamics = env.unwrapped.dynamics
    living = np.arange(env.observation_space.n - 3)  # The last three states are final.
    actions = [int(begin()(state)) for state in living]
    chances, rewards = dynamics["tx_mat"][living, actions], dynamics["r_mat"][living, actions]
    values = np.linalg.solve(np.eye(len(living)) - chances[:, living], (chances * rewards).sum(1))
    return float(dynamics["d_0"][living] @ values)


def play(env: gym.Env, act: Act, **start: Any) -> list[tuple[float, dict]]:
    (observation, _), ends, steps = env.reset(**start), [False], []
    while not any(ends):
        bounds = {"action_bounds": env.action_bounds()} if hasattr(env, "action_bounds") else {}
        observation, reward, *ends, info = env.step(act(observation, **bounds))
        steps.append((reward, info))
    return steps
