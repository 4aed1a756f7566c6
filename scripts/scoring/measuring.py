"""Training a row's seeds through the real command, and scoring each final policy on fresh episodes."""

import csv
import math
import re
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from benchmarks import jobs, page

import rltrain
from scoring import peers, runs
from scoring.rows import Result, Row, Table

NEVER = (math.inf, math.inf)


class Seed(NamedTuple):
    steps: float
    seconds: float
    score: float
    first_reached: tuple[float, float] = NEVER  # The step and seconds of the first evaluation that met the target.
    random: float | None = None
    diagnoses: tuple[str, ...] = ()
    peer_score: float | None = None
    limited: tuple[float, ...] = ()
    rule: float | None = None


def prepare(row: Row, output: Path, with_peer: bool) -> None:
    """Make what a row's seeds share, so that they can then run side by side."""
    if row.data:
        row.data(output)
    if callable(row.target):
        row.target(output)
    if row.her_peer or (row.ppo_peer and with_peer):
        peers.python()


def measure(table: Table, row: Row, seed: int, output: Path, with_peer: bool) -> Seed:
    run_dir = _run_dir(row, seed, output)
    if row.her_peer:
        steps, seconds, score = peers.hindsight(row.her_peer, seed, run_dir)
        return Seed(steps, seconds, score, (steps, seconds) if score >= row.target else NEVER)
    is_first = seed == table.seeds_of(row)[0]
    words = [*row.command.split(), f"seed={seed}"]
    if row.data:
        words.append(f"data.path={row.data(output)}")
    if row.killed_at and is_first and not run_dir.exists():
        _kill_after(run_dir / f"snapshots/step-{row.killed_at:09}", runs.training_words(run_dir, *words))
    summary = jobs.summary(runs.train(run_dir, *words))
    if judge := row.run_judge:
        score, *rule = runs.kept(run_dir / f"{judge.__name__}.json", lambda: np.ravel(judge(run_dir)).tolist())
        return Seed(summary["steps"], summary["train_seconds"], score, rule=next(iter(rule), None))
    if row.masked:
        _check_actions_are_legal(run_dir, row.episodes)
    baseline = ["--baseline=random"] if table.strict and is_first else []
    scored = {} if row.judge and not row.limit else runs.score(run_dir, f"--episodes={row.episodes}", *baseline)
    score = runs.judged(run_dir, row.judge) if row.judge else _score(row, scored)
    found = Seed(summary["steps"], summary["train_seconds"], score)
    if row.limit:
        elsewhere = [runs.judged(run_dir, row.limit_judge)] if row.limit_judge else []
        found = found._replace(limited=(scored["constraints"][row.limit[0]]["value"], *elsewhere))
    if row.races:
        found = found._replace(first_reached=_first_reached(row, run_dir))
    if table.strict:
        found = found._replace(diagnoses=tuple(summary["diagnosis"].keys() - {"still_improving"}))
    if baseline:
        found = found._replace(random=_score(row, scored["baselines"]["random"]))
    if row.ppo_peer and with_peer and is_first:
        found = found._replace(peer_score=peers.ppo(run_dir, seed, row.episodes, row.judge) / row.reward_factor)
    return found


def combine(table: Table, row: Row, seeds: list[Seed], output: Path) -> Result:
    average = getattr(statistics, table.average)
    first = [average(values) for values in zip(*(seed.first_reached for seed in seeds), strict=True)]
    return Result(
        command=row.command,
        cpu=page.cpu(),
        seeds=list(table.seeds_of(row)),
        scores=[seed.score for seed in seeds],
        score=average(seed.score for seed in seeds),
        seconds=round(average(seed.seconds for seed in seeds), 1),
        steps=average(seed.steps for seed in seeds),
        target=row.target(output) if callable(row.target) else None,
        first_reached=first if math.isfinite(first[0]) else None,
        random=seeds[0].random,
        rule=seeds[0].rule,
        limited=[list(seed.limited) for seed in seeds] if row.limit else None,
        diagnoses=sorted({name for seed in seeds for name in seed.diagnoses}) or None,
        peer_score=seeds[0].peer_score,
    )


def _run_dir(row: Row, seed: int, output: Path) -> Path:
    name = re.sub(r"\W+", "-", f"{row.trained_as or row.task} {row.agent}")
    return output / f"{name}-{runs.digest([row.command.encode()])}" / f"seed={seed}"


def _score(row: Row, scored: dict) -> float:
    return scored["metrics"][row.metric] if row.metric else scored["return_mean"] / row.reward_factor


def _kill_after(snapshot: Path, words: list[str]) -> None:
    with subprocess.Popen([*jobs.COMMAND, *words], stdout=subprocess.DEVNULL) as job:
        while job.poll() is None and not snapshot.exists():
            time.sleep(1)
        time.sleep(5)  # So that there is work to lose.
        job.kill()


def _first_reached(row: Row, run_dir: Path) -> tuple[float, float]:
    evaluations = list(csv.DictReader((run_dir / "evaluations.csv").read_text().splitlines()))
    scores = {line["step"]: line["return_mean"] for line in evaluations}
    if row.metric:
        metrics = csv.DictReader((run_dir / "evaluation_metrics.csv").read_text().splitlines())
        scores = {line["step"]: line["value"] for line in metrics if line["name"] == row.metric}
    good = [line for line in evaluations if float(scores[line["step"]]) >= row.target]
    return (float(good[0]["step"]), float(good[0]["train_seconds"])) if good else NEVER


def _check_actions_are_legal(run_dir: Path, episodes: int) -> None:
    policy, env = rltrain.load_policy(run_dir), rltrain.load_env(run_dir)
    for episode in range(episodes):
        (observation, info), ends = env.reset(seed=episode), [False]
        while not any(ends):
            action = policy.act(observation, action_mask=info["action_mask"])
            if not info["action_mask"][action]:
                raise AssertionError(f"{run_dir} took the illegal action {action}")
            observation, _, *ends, info = env.step(action)
