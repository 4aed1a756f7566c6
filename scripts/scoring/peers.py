"""Stable-Baselines3's scores, which it makes in an environment of its own."""

import json
from pathlib import Path

import numpy as np
import yaml
from benchmarks import jobs, peer_envs

from scoring import runs

FRESH_EPISODES = 8  # The number of rltrain's random stream for those.


def python() -> Path:
    return peer_envs.install("sb3")


def episode_seeds(count: int) -> list[int]:
    """Those that `rltrain evaluate` plays, so that a peer is scored on the same episodes."""
    return [int(np.random.SeedSequence(0, spawn_key=(FRESH_EPISODES, n)).generate_state(1)[0]) for n in range(count)]


def ppo(run_dir: Path, seed: int, episodes: int, judge: str | None) -> float:
    """Its score on this run's env, after training for as long as the run did."""
    env = yaml.safe_load((run_dir / "config.yaml").read_text())["env"]
    seconds = jobs.summary(run_dir)["train_seconds"]
    arguments = map(json.dumps, (env["kwargs"], seed, seconds, episode_seeds(episodes), judge))
    return runs.kept(run_dir / "peer.json", lambda: peer_envs.figures(python(), "peer_ppo", env["id"], *arguments))[0]


def hindsight(task: str, seed: int, folder: Path) -> list[float]:
    """Its steps, its seconds and its last success rate."""
    return runs.kept(folder / "peer.json", lambda: peer_envs.figures(python(), "peer_her", task, str(seed)))
