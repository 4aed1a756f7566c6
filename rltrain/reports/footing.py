"""Putting settings on a common footing, since a score depends on the episodes that it came from."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rltrain.config import trees
from rltrain.measures import RANDOM, Objective
from rltrain.reports.grouping import TASK_KEYS, Group
from rltrain.reports.reading import RunCurve
from rltrain.reports.statistics import SEEDS_FOR_VERDICT
from rltrain.types import Array

LEAST_COMMON = 10  # Episodes. With fewer, a baseline that played them all is the better guide.
FIX = "Give them all the same trainer.baselines, or play the same episodes with rltrain evaluate RUN --baseline OTHER."


class Footing(NamedTuple):
    scores: list[Array]  # Each group's, for each of its seeds.
    measure: str  # What those are.
    remark: str = ""
    is_common: bool = True  # Otherwise the groups cannot be compared.


def footing(groups: Sequence[Group], objective: Objective) -> Footing:
    name = objective.name
    runs = [run for group in groups for run in group.runs]

    def scored(score: Callable[[RunCurve], float | None]) -> list[Array]:
        return [np.array([score(run) for run in group.runs], float) for group in groups]

    own = Footing(scored(lambda run: run.latest(name)), name)
    if not runs[0].has_env:
        if _differ(runs, ("choices.agent", "data.held_out", "data.columns", "data.categories")):
            remark = "These losses differ in kind or in their data, so they cannot be compared. Evaluate on an env."
            return own._replace(remark=remark, is_common=False)
        return own._replace(remark="With no env, the score is the loss on held-out data, which says little of play.")
    is_one_task = not _differ(runs, TASK_KEYS)
    if len(groups) == 1 or (is_one_task and _all_alike(groups, lambda run: run.episodes)):
        return own
    shared = min(len(run.scores) if run.objective.name == name and None not in run.scores else 0 for run in runs)
    can_share = shared and is_one_task and _all_alike(groups, lambda run: run.episodes[0])
    common = [x for x in runs[0].baselines if all(name in run.baselines.get(x, {}) for run in runs)]
    if can_share and (shared >= LEAST_COMMON or not common):
        remark = f"These played different numbers of episodes, so they are compared on the {shared} that they share."
        means = scored(lambda run: float(np.mean(np.array(run.scores[:shared]))))
        return Footing(means, f"{name} on shared episodes", remark)
    if common:
        baseline = min(common, key=lambda x: x == RANDOM)
        remark = (
            f"These were scored on different episodes, so each is compared by its difference from {baseline} on those."
        )
        leads = scored(lambda run: (run.latest(name) or 0) - run.baselines[baseline][name])
        return Footing(leads, f"{name} less that of {baseline}", remark)
    have_shared_seeds = set.intersection(*({run.seed for run in group.runs} for group in groups))
    if is_one_task and (have_shared_seeds or min(len(group.runs) for group in groups) >= SEEDS_FOR_VERDICT):
        return own._replace(remark="Not all of their episodes were the same, so the ranks alone prove little.")
    remark = f"These were scored on different episodes, so they cannot be compared. {FIX}"
    return own._replace(remark=remark, is_common=False)


def _differ(runs: Sequence[RunCurve], keys: Sequence[str]) -> bool:
    return len({repr([trees.get(run.config, key) for key in keys]) for run in runs}) > 1


def _all_alike(groups: Sequence[Group], what: Callable[[RunCurve], object]) -> bool:
    """They have the same seeds, and the runs of each seed agree in this."""
    return len({frozenset((run.seed, what(run)) for run in group.runs) for group in groups}) == 1
