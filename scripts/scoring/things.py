"""Judges for the problems of docs/examples/things.py. Each gives a run's score, and that of the best rule."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks import peer_envs

import rltrain

FIRST_SEED = 1_000_000


def tour(run_dir: Path, cities: int = 20) -> tuple[float, float]:
    import things

    env = things.Tour(cities)
    return _costs(env, _player(run_dir, env), 300).mean(), _costs(env, things.nearest_city, 300).mean()


def larger_tour(run_dir: Path) -> tuple[float, float]:
    return tour(run_dir, 50)


def job_shop(run_dir: Path) -> tuple[float, float]:
    import things

    env, instances = things.JobShop(), []
    for seed in range(FIRST_SEED, FIRST_SEED + 100):
        env.reset(seed=seed)
        instances.append([own.reshape(env.shape).tolist() for own in (env.durations, env.machine)])
    command = [peer_envs.install("ortools"), Path(__file__).with_name("optimal_shop.py")]
    best = np.array(json.loads(subprocess.check_output(command, input=json.dumps(instances), text=True)))
    rules = things.shortest_operation, things.most_work_left, things.most_operations_left
    players = [_player(run_dir, env), *(lambda _, rule=rule: rule(env) for rule in rules)]
    own, *others = (100 * (_costs(env, player, 100) / best - 1).mean() for player in players)
    return own, min(others)


def fleet(run_dir: Path) -> tuple[float, float]:
    import things

    env = rltrain.load_env(run_dir, trust_code=True).unwrapped
    own, rule = (
        _costs(env, x, 300).mean() / 100 for x in (_player(run_dir, env), lambda _: things.nearest_free_vehicle(env))
    )
    return own, rule


def flat_fleet(run_dir: Path) -> float:
    """A control, which need not beat the rule."""
    return fleet(run_dir)[0]


def _player(run_dir: Path, env: Any) -> Callable[[Any], Any]:
    policy = rltrain.load_policy(run_dir, trust_code=True)
    has_masks = hasattr(env, "action_masks")
    return lambda observation: policy.act(observation, env.action_masks() if has_masks else None)


def _costs(env: Any, act: Callable[[Any], Any], episodes: int) -> np.ndarray:
    costs = np.zeros(episodes)
    for episode in range(episodes):
        (observation, _), ends = env.reset(seed=FIRST_SEED + episode), [False]
        while not any(ends):
            observation, reward, *ends, _ = env.step(act(observation))
            costs[episode] -= reward
    return costs
