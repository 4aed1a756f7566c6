"""The data sets that rows learn from, each made on first use, and the targets that follow from them."""

import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import jobs

import rltrain
from scoring import runs


def rule(output: Path) -> Path:
    return _record(output / "rule", 100, "env=inventory:Inventory", "--policy", "inventory:rule")


def near_the_rule(slack: float) -> Callable[[Path], float]:
    """A target that costs this fraction more than the inventory's rule."""

    return lambda output: (1 + slack) * _rule_score(output, "inventory:rule", 100)


def tuned_rule(output: Path) -> float:
    return _rule_score(output, "scoring.reordering:rule", 500)


def _rule_score(output: Path, name: str, episodes: int) -> float:
    """Only a run can be evaluated, so this one takes a few steps."""
    words = ["agent=auto", "env=inventory:Inventory", "trainer.total_steps=10", "trainer.eval_episodes=0"]
    scored = runs.score(runs.train(output / "rule-score", *words), f"--baseline={name}", f"--episodes={episodes}")
    return scored["baselines"][name]["return_mean"]


def landings(output: Path) -> Path:
    return _record(output / "landings", 200, str(runs.train(output / "lander", *jobs.MAIN_JOB)))


def near_landings(output: Path) -> float:
    return 0.9 * statistics.mean(float(episode.rewards.sum()) for episode in _open(landings(output)))


def mixed(output: Path) -> Path:
    path = output / "mixed"
    if not path.exists():
        fair = _open(_record(output / "fair", 100, str(_fair_runner(output)), "--sample"))
        random = _open(_record(output / "random", 100, "env=HalfCheetah-v5", "--policy", "random"))
        episodes = (
            {"observations": episode.observations, "actions": episode.actions, "rewards": episode.rewards}
            for part in (fair, random)
            for episode in part
        )
        rltrain.write_data(path, episodes, fair.observation_space, fair.action_space)
    return path


def near_fair(output: Path) -> float:
    return 0.9 * runs.score(_fair_runner(output))["return_mean"]


def _fair_runner(output: Path) -> Path:
    return runs.train(output / "runner", "agent=auto", "env=HalfCheetah-v5", "trainer.total_steps=50000")


def _record(path: Path, episodes: int, *words: str) -> Path:
    if not path.exists():
        jobs.run("record", *words, "--episodes", str(episodes), "--output", str(path))
    return path


def _open(path: Path) -> Any:
    import minari  # Only these rows need the data extra.

    return minari.MinariDataset(path / "data")
