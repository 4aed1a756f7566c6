"""What a row of a score table declares, what measuring it gives, and whether the one meets the other."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Row:
    task: str
    agent: str  # As the table shows it.
    command: str  # The words of the rltrain command, without the seed.
    target: float | Callable[[Path], float] | None = None  # For the average. A function gets the folder of the runs.
    stays_under: bool = False  # A control, which must not reach the target.
    every_seed: float | None = None  # No seed may score less.
    within_steps: int | None = None
    seeds: tuple[int, ...] | None = None  # In place of its table's. With none, the row is never run.
    episodes: int = 100
    metric: str | None = None  # The score, in place of the return.
    judge: str | None = None  # A function of judges.py, which gives the score in place of `rltrain evaluate`.
    run_judge: Callable[[Path], Any] | None = None  # The same, from the run's folder. It may add a rule's score.
    trained_as: str | None = None  # The task of another row, whose runs it shares.
    lower_is_better: bool = False
    limit: tuple[str, str, float] | None = None  # A metric, min or max, and the bound. Each seed must meet it.
    limit_judge: str | None = None  # Gives that metric on other episodes, where it must hold too.
    reward_factor: float = 1.0  # Scores are divided by it, so that they can be compared with the plain env's.
    data: Callable[[Path], Path] | None = None  # Makes the data set, in the folder of the runs.
    races: bool = False  # Also note when an evaluation first reached the target.
    killed_at: int | None = None  # The first seed's run is killed after a snapshot of this step, and resumed.
    masked: bool = False  # Also check that the policy takes only legal actions.
    her_peer: str | None = None  # Stable-Baselines3 runs it in place of rltrain, by this name in peer_her.py.
    ppo_peer: bool = False  # Stable-Baselines3's PPO also runs it, on the first seed and for as long as rltrain.
    published: str = ""


@dataclass(frozen=True)
class Table:
    heading: str  # Of its first column.
    seeds: tuple[int, ...]
    columns: tuple[str, ...]  # After the task and the agent; see tables.py.
    rows: list[Row]
    average: str = "median"  # Or mean.
    # No seed may be over a fifth of the way from the target to random play, and no run may end with a diagnosis.
    strict: bool = False

    def seeds_of(self, row: Row) -> tuple[int, ...]:
        return self.seeds if row.seeds is None else row.seeds


@dataclass(frozen=True, kw_only=True)
class Result:
    """`score`, `steps`, `seconds` and `first_reached` are the table's average over the seeds."""

    command: str
    cpu: str
    seeds: list[int]
    scores: list[float]
    score: float
    seconds: float
    steps: float | None = None
    target: float | None = None  # If the row's target is itself measured.
    first_reached: list[float] | None = None  # The step and the seconds.
    random: float | None = None
    rule: float | None = None  # It must be beaten too.
    limited: list[list[float]] | None = None  # Each seed's metric, and any that `limit_judge` gives.
    diagnoses: list[str] | None = None
    peer_score: float | None = None
    peer_note: str | None = None  # If the peer ran under other conditions than the page describes.


def target_of(row: Row, result: Result | None) -> float | None:
    if callable(row.target):
        return result.target if result else None
    return row.target


def faults(table: Table, row: Row, result: Result) -> list[str]:
    """How the result falls short, in the table's words."""
    target = target_of(row, result)
    found = ["behind the rule"] if result.rule is not None and result.score >= result.rule else []
    if target is None or row.her_peer:
        return found
    if (result.score <= target if row.lower_is_better else result.score >= target) == row.stays_under:
        found.append("missed")
    floor = target - (target - result.random) / 5 if table.strict else row.every_seed
    if floor is not None and (max(result.scores) > floor if row.lower_is_better else min(result.scores) < floor):
        found.append("a seed is too low")
    if row.limit and result.limited:
        _, side, bound = row.limit
        if any(value > bound if side == "max" else value < bound for own in result.limited for value in own):
            found.append("a seed breaks the limit")
    if row.within_steps is not None and result.steps > row.within_steps:
        found.append("too many steps")
    return found + (result.diagnoses or [])
