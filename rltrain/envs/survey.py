"""What there is to know of an env before a run, from one stretch of random play. With `env.restore=reset`, which
stands for hardware, there is none."""

import dataclasses
import itertools
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.stepping.batch import EnvBatch, Traits
from rltrain.envs.trials import copies, goals
from rltrain.envs.trials.copies import Company
from rltrain.envs.trials.goals import GoalRules
from rltrain.envs.trials.play import FIRST_EPISODES, OPENING_STEPS, Play, play
from rltrain.measures import HELD_OUT, RETURN
from rltrain.spaces import Spaces

# For each question, the most steps that are played, and the seconds after which a slow env gets no more.
COMPARED_STEPS = 12
COMPARED_SECONDS = 1.0
GOAL_STEPS = goals.TRIAL_STEPS
GOAL_SECONDS = 5.0
METRIC_SECONDS = 5.0
THOROUGH_STEPS = 20_000
THOROUGH_SECONDS = 2.0
# `Endings` decide what is trained, so they never depend on the clock.
PATIENCE_STEPS = 400
FIRST_REWARDS = 40
LONGEST_EPISODE = 10_000


@dataclass(frozen=True)
class Ask:
    """What is wanted beyond the spaces and whether copies agree. The play lasts until all of it is known."""

    endings: bool = False
    goals: bool = False
    metric: str = RETURN  # Whether episodes report this.
    thorough: bool = False  # All that `rltrain check` shows.

    def covers(self, other: "Ask") -> bool:
        flags = all(getattr(self, name) >= getattr(other, name) for name in ("endings", "goals", "thorough"))
        return flags and other.metric in (self.metric, RETURN)


class Endings(NamedTuple):
    """What the first few episodes show."""

    length: int | None = None  # The step at which the env, with no time limit, ends every episode by itself.
    is_endless: bool = False  # None reached a final state.
    is_guided: bool = False  # Most steps had a reward of their own, so rewards lead the way.


@dataclass(frozen=True, kw_only=True)
class Survey:
    asked: Ask
    spaces: Spaces
    traits: Traits
    company: Company
    play: Play | None
    endings: Endings
    goals: GoalRules | None  # If hindsight can relabel its steps.
    goal_fault: str | None  # Why it cannot.
    lacks_metric: bool  # An env that is too slow to tell gets the benefit of the doubt.
    generators: list[str]
    resumes_exactly: bool


def survey(factory: EnvFactory, ask: Ask) -> Survey:
    """Raises `UsageError` for a broken contract, and `EnvFailure` for an env that fails as it is opened."""
    if factory.is_stock:
        factory = _in_this_process(factory)
    steps = factory.restore != "reset"
    compares = ask.thorough or not factory.is_stock
    metric = None if ask.metric in (RETURN, HELD_OUT, *factory.metrics) else ask.metric
    plan = dataclasses.replace(copies.TRIAL_EPISODES, max_steps=LONGEST_EPISODE if metric else None)
    with copies.trying():
        with copies.one_copy(factory, plan) as envs:
            goes_on = partial(_goes_on, ask=ask, spaces=envs.spaces, compares=compares, metric=metric)
            seen = play(envs, goes_on, PATIENCE_STEPS if ask.endings else None) if steps else None
            generators = copies.generators_used(envs) if ask.thorough and steps else []
            rules, goal_fault = _goals(envs, seen) if ask.goals else (None, None)
            company = _company(envs, factory, seen, ask) if compares else Company()
        return Survey(
            asked=ask,
            spaces=envs.spaces,
            traits=envs.traits,
            company=company,
            play=seen and dataclasses.replace(seen, opening=[]),
            endings=_endings(seen, envs.spaces) if seen and ask.endings else Endings(),
            goals=rules,
            goal_fault=goal_fault,
            lacks_metric=bool(seen and metric and _has_shown_metrics(seen) and metric not in seen.metrics),
            generators=generators,
            resumes_exactly=bool(seen and ask.thorough and copies.resumes_exactly(factory, seen)),
        )


def _goes_on(seen: Play, *, ask: Ask, spaces: Spaces, compares: bool, metric: str | None) -> bool:
    steps = len(seen.rewards)
    return (
        (compares and steps < _most_compared(ask) and (steps < 2 or seen.seconds < COMPARED_SECONDS))
        or (ask.thorough and steps < THOROUGH_STEPS and seen.seconds < THOROUGH_SECONDS)
        or (ask.goals and goals.has_goals(spaces) and steps < GOAL_STEPS and seen.seconds < GOAL_SECONDS)
        or (ask.endings and len(seen.episodes) < FIRST_EPISODES and _may_end_otherwise(seen, spaces))
        or bool(
            metric and metric not in seen.metrics and not _has_shown_metrics(seen) and seen.seconds < METRIC_SECONDS
        )
    )


def _most_compared(ask: Ask) -> int:
    return OPENING_STEPS if ask.thorough else COMPARED_STEPS


def _has_shown_metrics(seen: Play) -> bool:
    return sum(episode.metrics is not None for episode in seen.episodes) >= FIRST_EPISODES


def _may_end_otherwise(seen: Play, spaces: Spaces) -> bool:
    """Whether more steps could change the `Endings`."""
    return len(seen.rewards) < FIRST_REWARDS or _is_endless(seen, spaces) or _has_one_length(seen, spaces)


def _is_endless(seen: Play, spaces: Spaces) -> bool:
    """Nothing that is chosen for a single discrete action depends on it, so there it is not worth finding out."""
    return not (spaces.actions.is_one_choice or any(x.terminated for x in seen.episodes[:FIRST_EPISODES]))


def _has_one_length(seen: Play, spaces: Spaces) -> bool:
    first = seen.episodes[:FIRST_EPISODES]
    return spaces.time_limit is None and all(x.is_whole and x.length == first[0].length for x in first)


def _endings(seen: Play, spaces: Spaces) -> Endings:
    first = seen.episodes[:FIRST_EPISODES]
    count = FIRST_REWARDS if len(first) < FIRST_EPISODES else min(sum(x.length for x in first), FIRST_REWARDS)
    return Endings(
        length=first[0].length if first and _has_one_length(seen, spaces) else None,
        is_endless=_is_endless(seen, spaces),
        is_guided=len(set(seen.rewards[:count])) > FIRST_REWARDS / 2,
    )


def _goals(envs: EnvBatch, seen: Play | None) -> tuple[GoalRules | None, str | None]:
    try:
        return goals.examine(envs, seen.opening[:GOAL_STEPS] if seen else []), None
    except goals.Unfit as fault:
        return None, str(fault)


def _company(envs: EnvBatch, factory: EnvFactory, seen: Play | None, ask: Ask) -> Company:
    if factory.shares_processes:  # Trial copies have a process each, but some of the run's will share one.
        envs.close()
        return survey(_in_this_process(factory), Ask()).company
    opening = seen.opening[: _most_compared(ask)] if seen else []
    in_time = sum(total < COMPARED_SECONDS for total in itertools.accumulate(step.seconds for step in opening))
    return copies.compare(envs, factory, [step.essence for step in opening[: max(in_time + 1, 2)]])


def _in_this_process(factory: EnvFactory) -> EnvFactory:
    return factory.changed(subprocess=False, step_timeout=None, workers="auto")
