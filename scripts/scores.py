"""Train presets through the real command, and score each final policy on 100 fresh episodes.

    .venv/bin/python scripts/scores.py                        every case
    .venv/bin/python scripts/scores.py rainbow:LunarLander-v3  the cases whose AGENT:ENV contains a word
    .venv/bin/python scripts/scores.py dqn:Cart agent.lr=1e-4  with overrides

It prints the rows of the table in docs/benchmarks.md, and exits with 1 if a target is missed. Runs are kept under
--output, so a second call goes on where the first stopped.
"""

import argparse
import json
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

EPISODES, FIRST_EPISODE_SEED = 100, 1_000_000


class Case(NamedTuple):
    agent: str
    env: str
    target: float  # For the median over seeds.
    within_steps: int
    seeds: int = 3
    every_seed: float = float("-inf")
    overrides: tuple[str, ...] = ()
    stays_under: bool = False  # A control, which must not reach the target.


CASES = [
    Case("rainbow", "LunarLander-v3", 250, 150_000, seeds=5, every_seed=200),
    Case("dqn", "LunarLander-v3", 200, 200_000),
    *(Case(agent, "CartPole-v1", 475, 50_000) for agent in ("dqn", "rainbow")),
    Case("rainbow", "Acrobot-v1", -85, 100_000),
    Case("dqn", "MountainCar-v0", -115, 150_000),
    *(Case(agent, "Pendulum-v1", -170, 30_000) for agent in ("sac", "td3", "d3pg", "d4pg")),
    *(Case(agent, "LunarLanderContinuous-v3", 250, 200_000) for agent in ("sac", "d4pg")),
    Case("ppo", "CartPole-v1", 475, 100_000),
    Case("ppo", "LunarLander-v3", 240, 1_000_000),
    Case("ppo", "Hopper-v5", 2000, 1_000_000),
    *(Case(agent, "CartPoleNoVelocity", 400, 300_000) for agent in ("drqn", "ppo_lstm")),
    *(
        Case(agent, "CartPoleNoVelocity", 100, 300_000, overrides=("network.memory=null",), stays_under=True)
        for agent in ("drqn", "ppo_lstm")
    ),
    Case("dqn", "Taxi-v4", 7, 300_000),
    Case("rainbow", "MinAtar/Breakout-v1", 12, 1_000_000),
]


def score(run_dir: Path) -> float:
    import torch

    import rltrain

    torch.set_num_threads(1)
    policy, env, total = rltrain.load_policy(run_dir), rltrain.load_env(run_dir), 0.0
    for episode in range(EPISODES):
        (observation, info), done = env.reset(seed=FIRST_EPISODE_SEED + episode), False
        policy.reset()
        while not done:
            mask = info.get("action_mask")
            action = policy.act(observation, action_mask=mask)
            if mask is not None and not mask[action]:
                raise AssertionError(f"{run_dir} took the illegal action {action}")
            observation, reward, terminated, truncated, info = env.step(action)
            total, done = total + float(reward), terminated or truncated
    return total / EPISODES


def train_and_score(case: Case, seed: int, output: Path) -> tuple[float, dict[str, float]]:
    run_dir = output / "_".join([case.agent, case.env.replace("/", "-"), *case.overrides, f"seed{seed}"])
    words = [f"agent={case.agent}", f"env={case.env}", f"seed={seed}", f"run_dir={run_dir}", "device=cpu"]
    subprocess.run([sys.executable, "-m", "rltrain", *words, *case.overrides], check=True, stdout=subprocess.DEVNULL)
    return score(run_dir), json.loads((run_dir / "summary.json").read_text())


def report(case: Case, results: list[tuple[float, dict[str, float]]]) -> bool:
    scores, summaries = zip(*results, strict=True)
    median, steps = statistics.median(scores), max(summary["steps"] for summary in summaries)
    seconds = statistics.median(summary["train_seconds"] for summary in summaries)
    met = (median >= case.target) != case.stays_under and min(scores) >= case.every_seed and steps <= case.within_steps
    cells = [case.env, " ".join([case.agent, *case.overrides]), f"{steps:,}", f"{seconds:.0f}"]
    cells += [", ".join(f"{value:.1f}" for value in scores), f"{median:.1f}"]
    print(
        "|",
        " | ".join(cells),
        f"| {'under ' * case.stays_under}{case.target:g} |{'' if met else ' MISSED'}",
        flush=True,
    )
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--output", type=Path, default=Path("runs/scores"))
    options = parser.parse_intermixed_args()
    overrides = tuple(word for word in options.words if "=" in word)
    names = [word for word in options.words if "=" not in word] or [""]
    chosen = [case for case in CASES if any(name in f"{case.agent}:{case.env}" for name in names)]
    if not chosen:
        parser.error(f"no case matches; they are {', '.join(f'{case.agent}:{case.env}' for case in CASES)}")
    print("| env | agent | steps | seconds | score of each seed | median | target |\n" + "| --- " * 7 + "|")
    with ProcessPoolExecutor(options.jobs) as pool:
        cases = [case._replace(overrides=case.overrides + overrides) for case in chosen]
        jobs = [
            [pool.submit(train_and_score, case, n + 1, options.output) for n in range(case.seeds)] for case in cases
        ]
        met = [report(case, [job.result() for job in own]) for case, own in zip(cases, jobs, strict=True)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
