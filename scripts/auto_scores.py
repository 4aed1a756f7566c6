"""Train with no tuning, through the real command, and score each final policy on 100 fresh episodes.

    .venv/bin/python scripts/auto_scores.py                  every row, with Stable-Baselines3's PPO beside it
    .venv/bin/python scripts/auto_scores.py Hopper Taxi      the rows whose name contains a word
    .venv/bin/python scripts/auto_scores.py --no-peer        rltrain alone

It rewrites those rows in docs/benchmarks.md from the results under --output, and exits with 1 if one misses its
target. A second call goes on where the first stopped; delete that directory to start afresh.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import jobs, peer_envs
from benchmarks.page import PAGE

from rltrain import load_env, seeds
from rltrain.figures import figure

ROOT = Path(__file__).absolute().parents[1]
EPISODE_SEEDS = [seeds.integer(0, seeds.Stream.FRESH_EPISODES, number) for number in range(100)]
SEEDS = (13, 14, 15)  # The settings were not tuned on these.


class Row(NamedTuple):
    name: str
    env: str
    target: float
    kwargs: dict[str, Any]
    agent: str = "auto"
    reward_factor: float = 1.0  # Scores are divided by it, so that they can be compared with the plain env's.

    @property
    def folder(self) -> str:
        return re.sub(r"\W+", "-", f"{self.agent} {self.name}")


def rows() -> list[Row]:
    targets = {"CartPole-v1": 490, "Acrobot-v1": -85, "MountainCar-v0": -125, "LunarLander-v3": 230}
    targets |= {"FrozenLake8x8-v1": 0.8, "Taxi-v4": 7.5, "Pendulum-v1": -165, "MountainCarContinuous-v0": 90}
    targets |= {"LunarLanderContinuous-v3": 230, "BipedalWalker-v3": 270, "HalfCheetah-v5": 7000, "Hopper-v5": 2000}
    found = [Row(env, env, target, {}) for env, target in targets.items()]

    import inventory

    rule = mean_return(inventory.Inventory(), inventory.rule)
    for form, slack in {"dict": 0.015, "box": 0.015, "multi": 0.04, "discrete": 0.04}.items():
        found.append(Row(f"inventory, {form}", "inventory:Inventory", rule * (1 + slack), {"action": form}))

    factors = {"CartPole-v1": 3e-4, "LunarLander-v3": 7e3, "Pendulum-v1": 2e4}
    agents = {"CartPole-v1": ["auto", "dqn", "rainbow", "ppo"], "Pendulum-v1": ["auto", "sac", "td3"]}
    for env, factor in factors.items():
        for agent in agents.get(env, ["auto"]):
            kwargs = {"name": env, "reward_factor": factor}
            found.append(
                Row(f"{env}, other units", "benchmarks.units:in_other_units", targets[env], kwargs, agent, factor)
            )
    return found


def mean_return(env: Any, policy: Any) -> float:
    total = 0.0
    for seed in EPISODE_SEEDS:
        (observation, _), ends = env.reset(seed=seed), [False]
        while not any(ends):
            observation, reward, *ends, _ = env.step(policy(observation))
            total += float(reward)
    return total / len(EPISODE_SEEDS)


def train(row: Row, seed: int, output: Path) -> None:
    run_dir = output / row.folder / f"seed={seed}"
    if not (run_dir / "score.json").exists():
        words = [f"agent={row.agent}", f"env={row.env}", *(f"env.kwargs.{k}={v}" for k, v in row.kwargs.items())]
        jobs.run(*words, f"seed={seed}", "device=cpu", "trainer.threads=1", f"run_dir={run_dir}")
        found = subprocess.check_output([*jobs.COMMAND, "evaluate", run_dir, "--json", "--trust-code"])
        (run_dir / "score.json").write_bytes(found)


def train_peer(row: Row, seed: int, output: Path, python: Path) -> None:
    """For as long as rltrain's run with this seed trained."""
    run_dir = output / row.folder / f"seed={seed}"
    if not (run_dir / "peer.json").exists():
        arguments = (row.kwargs, seed, jobs.summary(run_dir)["train_seconds"], EPISODE_SEEDS)
        score, steps = peer_envs.figures(python, "peer_ppo", row.env, *map(json.dumps, arguments))
        (run_dir / "peer.json").write_text(json.dumps({"return_mean": score, "steps": steps}))


def scores(row: Row, output: Path, name: str) -> list[float]:
    paths = sorted((output / row.folder).glob(f"*/{name}.json"))
    return [json.loads(path.read_text())["return_mean"] / row.reward_factor for path in paths]


def random_score(row: Row, output: Path) -> float:
    path = output / row.folder / "random.json"
    if not path.exists():
        env = load_env(next(path.parent.glob("*/score.json")).parent, trust_code=True)
        env.action_space.seed(0)
        path.write_text(json.dumps(mean_return(env, lambda _: env.action_space.sample())))
    return json.loads(path.read_text()) / row.reward_factor


def line(row: Row, output: Path) -> tuple[str, bool]:
    """The row of the table, and whether it passes."""
    own, peer = scores(row, output, "score"), scores(row, output, "peer")
    if not own:
        return f"| {row.name} | {row.agent} | | not run | | {figure(row.target)} | | |", False
    summaries = [jobs.summary(path.parent) for path in (output / row.folder).glob("*/score.json")]
    median, random = statistics.median(own), random_score(row, output)
    faults = ["missed"] * (median < row.target)
    faults += ["a seed is too low"] * (min(own) < row.target - (row.target - random) / 5)
    faults += sorted({name for summary in summaries for name in summary["diagnosis"]} - {"still_improving"})
    cells = [row.name, row.agent, f"{statistics.median(summary['train_seconds'] for summary in summaries):.0f}"]
    cells += [", ".join(map(figure, own)), f"**{figure(median)}**", ", ".join([figure(row.target), *faults])]
    cells += [figure(random), ", ".join(map(figure, peer)) or ("not run" if has_peer(row) else "")]
    return f"| {' | '.join(cells)} |", not faults and len(own) == len(SEEDS)


def has_peer(row: Row) -> bool:
    """Stable-Baselines3 takes no Dict actions."""
    return row.agent == "auto" and row.kwargs.get("action") != "dict"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--seeds", type=int, nargs="*", default=SEEDS, help="with none, only the table is written")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--output", type=Path, default=Path("runs/auto-scores"))
    options = parser.parse_args()
    sys.path.append(str(ROOT / "docs/examples"))
    folders = [os.getenv("PYTHONPATH"), str(ROOT / "scripts"), str(ROOT / "docs/examples")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    chosen = [row for row in rows() if any(name in f"{row.name} {row.agent}" for name in options.names)]
    runs = [(row, seed, options.output) for row in chosen for seed in options.seeds]
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda run: train(*run), runs))
        if runs and not options.no_peer:
            python = peer_envs.install("sb3")
            firsts = [run for run in runs if has_peer(run[0]) and run[1] == options.seeds[0]]
            list(pool.map(lambda run: train_peer(*run, python), firsts))
    results = [(row, *line(row, options.output)) for row in chosen]
    page = PAGE.read_text()
    for row, text, _ in results:
        page = re.sub(rf"^\| {re.escape(row.name)} \| {row.agent} \|.*", text, page, count=1, flags=re.MULTILINE)
        print(text)
    PAGE.write_text(page)
    return 0 if all(passed for _, _, passed in results) else 1


if __name__ == "__main__":
    sys.exit(main())
