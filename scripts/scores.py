"""Train presets through the real command, and score each final policy on 100 fresh episodes.

    .venv/bin/python scripts/scores.py                        every case
    .venv/bin/python scripts/scores.py rainbow:LunarLander-v3  the cases whose AGENT:ENV contains a word
    .venv/bin/python scripts/scores.py dqn:Cart agent.lr=1e-4  with overrides

Without overrides, it writes its rows into the table in docs/benchmarks.md: all of them on any machine, or some of them
on the kind of CPU that the table names. It exits with 1 if a target is missed.
Runs are kept under --output, so a second call goes on where the first stopped; delete them to start afresh.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.page import PAGE, caption

RLTRAIN, EPISODES = [sys.executable, "-m", "rltrain"], 100
HEADER = "| env | agent | steps | seconds | each seed | median | target | published |\n" + "| --- " * 8 + "|"
TABLE = re.compile(rf"({re.escape(HEADER)}\n(?:\|.*\n)*\n\*CPU: .*\n)")


class Case(NamedTuple):
    agent: str
    env: str
    target: float  # For the median over seeds.
    within_steps: int
    seeds: int = 3
    every_seed: float = float("-inf")
    overrides: tuple[str, ...] = ()
    stays_under: bool = False  # A control, which must not reach the target.
    masked: bool = False

    @property
    def label(self) -> str:
        return f"| {self.env} | {' '.join([self.agent, *self.overrides])} |"


CASES = [
    Case("rainbow", "LunarLander-v3", 250, 150_000, seeds=5, every_seed=200),
    Case("dqn", "LunarLander-v3", 200, 200_000, seeds=5, every_seed=200),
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
    Case("dqn", "Taxi-v4", 7, 300_000, masked=True),
    Case("rainbow", "MinAtar/Breakout-v1", 12, 1_000_000),
]
UNSCORED = [Case(agent, "ALE/*", 0, 0) for agent in ("dqn", "rainbow")]  # Presets that take days.
PUBLISHED = {
    ("rainbow", "LunarLander-v3"): "about 160 at 120k †",
    ("dqn", "LunarLander-v3"): "154 at 100k",
    ("dqn", "CartPole-v1"): "500 at 50k",
    ("rainbow", "CartPole-v1"): "DQN: 500 at 50k",
    ("rainbow", "Acrobot-v1"): "DQN: -77 at 100k",
    ("dqn", "MountainCar-v0"): "-101 at 120k",
    ("sac", "Pendulum-v1"): "-157 at 20k",
    ("td3", "Pendulum-v1"): "-152 at 20k",
    ("d3pg", "Pendulum-v1"): "TD3: -152 at 20k",
    ("d4pg", "Pendulum-v1"): "TD3: -152 at 20k",
    ("sac", "LunarLanderContinuous-v3"): "260 at 500k",
    ("d4pg", "LunarLanderContinuous-v3"): "TD3: 208 at 300k",
    ("ppo", "CartPole-v1"): "500 at 100k",
    ("ppo", "LunarLander-v3"): "242 at 1M",
    ("ppo", "Hopper-v5"): "2410 at 1M",
    ("rainbow", "MinAtar/Breakout-v1"): "about 11 at 10M †",
}


def score(run_dir: Path) -> float:
    command = [*RLTRAIN, "evaluate", str(run_dir), f"--episodes={EPISODES}", "--json"]
    return json.loads(subprocess.check_output(command))["return_mean"]


def check_actions_are_legal(run_dir: Path) -> None:
    import rltrain

    policy, env = rltrain.load_policy(run_dir), rltrain.load_env(run_dir)
    for episode in range(EPISODES):
        (observation, info), ends = env.reset(seed=episode), [False]
        while not any(ends):
            action = policy.act(observation, action_mask=info["action_mask"])
            if not info["action_mask"][action]:
                raise AssertionError(f"{run_dir} took the illegal action {action}")
            observation, _, *ends, info = env.step(action)


def train_and_score(case: Case, seed: int, output: Path) -> tuple[float, dict[str, float]]:
    run_dir = output / "_".join([case.agent, case.env.replace("/", "-"), *case.overrides, f"seed{seed}"])
    words = [f"agent={case.agent}", f"env={case.env}", f"seed={seed}", f"run_dir={run_dir}", "device=cpu"]
    words += ["trainer.threads=1"]
    subprocess.run([*RLTRAIN, *words, *case.overrides], check=True, stdout=subprocess.DEVNULL)
    if case.masked:
        check_actions_are_legal(run_dir)
    return score(run_dir), json.loads((run_dir / "summary.json").read_text())


def report(case: Case, results: list[tuple[float, dict[str, float]]]) -> tuple[str, bool]:
    """The case's row of the table, and whether it met its target."""
    scores, summaries = zip(*results, strict=True)
    median, steps = statistics.median(scores), max(summary["steps"] for summary in summaries)
    seconds = statistics.median(summary["train_seconds"] for summary in summaries)
    met = (median >= case.target) != case.stays_under and min(scores) >= case.every_seed and steps <= case.within_steps
    cells = [f"{steps:,}", f"{seconds:.0f}", ", ".join(f"{value:.1f}" for value in scores), f"**{median:.1f}**"]
    cells += [f"{'under ' * case.stays_under}{case.target:g}{'' if met else ', missed'}"]
    return row(case, cells), met


def row(case: Case, cells: list[str]) -> str:
    return f"{case.label} {' | '.join(cells)} | {PUBLISHED.get((case.agent, case.env), '')} |"


def write_row(line: str) -> None:
    """Replaces one row of the table, and keeps the rest."""
    before, old, after = TABLE.split(PAGE.read_text())
    known = [line, *old.splitlines()]
    unrun = ["", "", "never run to its end", "", ""]
    table = [next((x for x in known if x.startswith(case.label)), row(case, unrun)) for case in CASES + UNSCORED]
    PAGE.write_text(before + "\n".join([HEADER, *table, "", caption(), after]))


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
    writes = not overrides and (chosen == CASES or caption() in TABLE.split(PAGE.read_text())[1])
    print(HEADER)
    with ProcessPoolExecutor(options.jobs) as pool:
        cases = [case._replace(overrides=case.overrides + overrides) for case in chosen]
        jobs = [
            [pool.submit(train_and_score, case, n + 1, options.output) for n in range(case.seeds)] for case in cases
        ]
        missed = 0
        for case, own in zip(cases, jobs, strict=True):
            line, met = report(case, [job.result() for job in own])
            print(line, flush=True)
            missed += not met
            if writes:
                write_row(line)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
