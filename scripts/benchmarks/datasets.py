"""The data sets of `task_scores.py`, each made on first use, and the targets that follow from them."""

import json
import statistics
import subprocess
from pathlib import Path

import minari

import rltrain
from benchmarks import jobs


def score(run_dir: Path, *words: str) -> dict:
    """What `rltrain evaluate` finds, kept beside the run."""
    path = run_dir / "score.json"
    if not path.exists():
        path.write_bytes(
            subprocess.check_output([*jobs.COMMAND, "evaluate", run_dir, "--json", "--trust-code", *words])
        )
    return json.loads(path.read_text())


def rule(output: Path) -> Path:
    return _record(output / "rule", 100, "env=inventory:Inventory", "--policy", "inventory:rule")


def near_the_rule(output: Path) -> float:
    run_dir = output / "rule-score"  # Only a run can be evaluated, so this one takes a single step.
    if not (run_dir / "score.json").exists():
        jobs.run("env=inventory:Inventory", "trainer.total_steps=10", "trainer.eval_episodes=0", f"run_dir={run_dir}")
    return 1.015 * score(run_dir, "--baseline", "inventory:rule")["baselines"]["inventory:rule"]["return_mean"]


def landings(output: Path) -> Path:
    return _record(output / "landings", 200, str(_train(output / "lander", *jobs.MAIN_JOB)))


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
    return 0.9 * score(_fair_runner(output))["return_mean"]


def _fair_runner(output: Path) -> Path:
    return _train(output / "runner", "env=HalfCheetah-v5", "trainer.total_steps=50000")


def _train(run_dir: Path, *words: str) -> Path:
    if not (run_dir / "summary.json").exists() or jobs.summary(run_dir)["status"] != "finished":
        jobs.run(*words, "device=cpu", "trainer.threads=1", f"run_dir={run_dir}")
    return run_dir


def _record(path: Path, episodes: int, *words: str) -> Path:
    if not path.exists():
        jobs.run("record", *words, "--episodes", str(episodes), "--output", str(path))
    return path


def _open(path: Path) -> minari.MinariDataset:
    return minari.MinariDataset(path / "data")
