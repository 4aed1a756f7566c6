"""What there is to know of an env before a run, from one stretch of random play. With `env.restore=reset`, which
stands for hardware, there is none."""

import dataclasses
import itertools
import logging
import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from rltrain.envs.failures import NoRoom
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.stepping.batch import Carried, EnvBatch, Traits
from rltrain.envs.trials import copies, episodes, goals, rooms
from rltrain.envs.trials.copies import Company
from rltrain.envs.trials.episodes import Shape
from rltrain.envs.trials.goals import GoalRules
from rltrain.envs.trials.play import FIRST_EPISODES, OPENING_STEPS, Play, play
from rltrain.errors import UsageError
from rltrain.measures import HELD_OUT, RETURN
from rltrain.spaces import Spaces, origins

logger = logging.getLogger("rltrain.survey")  # Those of the envs are silent during trials.

# For each question, the most steps that are played, and the seconds after which a slow env gets no more.
COMPARED_STEPS = 12
COMPARED_SECONDS = 1.0
GOAL_STEPS = goals.TRIAL_STEPS
GOAL_SECONDS = 5.0
METRIC_SECONDS = 5.0
THOROUGH_STEPS = 20_000
THOROUGH_SECONDS = 2.0
LONGEST_EPISODE = 10_000
LEAST_PATIENCE = 2.0  # Seconds. A second copy may take this long, plus three times what the first one took.
NOTICE_SECONDS = 20.0
WAITING = "Still trying %s. If it waits for a simulator, check that one is running, and has no other client."


@dataclass(frozen=True)
class Ask:
    """What is wanted beyond the spaces and whether copies agree. The play lasts until all of it is known."""

    shape_steps: int = 0  # At most this many are played to find the `Shape`.
    luck: bool = False  # Whether that is to say `is_mostly_luck` and `is_immediate`, which take three more plays.
    goals: bool = False
    metric: str = RETURN  # Whether episodes report this.
    limited: tuple[str, ...] = ()  # How these go over the steps of some episodes.
    thorough: bool = False  # All that `rltrain check` shows.

    def covers(self, other: "Ask") -> bool:
        flags = all(getattr(self, name) >= getattr(other, name) for name in ("goals", "thorough"))
        same_shape = not other.shape_steps or (self.shape_steps, self.luck) == (other.shape_steps, other.luck)
        return flags and same_shape and other.metric in (self.metric, RETURN) and {*other.limited} <= {*self.limited}


@dataclass(frozen=True, kw_only=True)
class Survey:
    asked: Ask
    spaces: Spaces
    traits: Traits
    company: Company
    carries_over: bool  # An episode depends on those before it, and not only on its seed.
    play: Play | None
    shape: Shape
    goals: GoalRules | None  # If hindsight can relabel its steps.
    goal_fault: str | None  # Why it cannot.
    lacks_metric: bool  # An env that is too slow to tell gets the benefit of the doubt.
    generators: list[str]
    resumes_exactly: bool


def survey(factory: EnvFactory, ask: Ask) -> Survey:
    """Raises `UsageError` for a broken contract, and `EnvFailure` for an env that fails as it is opened."""
    found: dict[str, int] = {}
    while True:
        try:
            return _survey(factory.changed(set_room=found | factory.set_room), ask)
        except _Measured as measured:
            found = measured.args[0]
        except NoRoom as failure:
            if not failure.enough:
                raise UsageError(f"This env cannot be trained on: {failure}.") from failure
            if (key := next(iter(failure.enough))) in factory.set_room:
                raise UsageError(
                    f"env.set_room.{key} is too small for random play. Try {failure.enough[key]}."
                ) from failure
            found |= failure.enough


class _Measured(Exception):
    """The env has sets, and these are their rooms."""


def _survey(factory: EnvFactory, ask: Ask) -> Survey:
    if factory.is_stock:
        factory = _in_this_process(factory)
    steps = factory.restore != "reset"
    compares = ask.thorough or not factory.is_stock
    metric = None if ask.metric in (RETURN, HELD_OUT, *factory.metrics) else ask.metric
    plan = dataclasses.replace(copies.TRIAL_EPISODES, max_steps=LONGEST_EPISODE if metric or ask.limited else None)
    start = time.monotonic()
    with copies.trying(), copies.after(NOTICE_SECONDS, partial(logger.warning, WAITING, factory.id)):
        with copies.one_copy(factory, plan) as envs:
            if envs.spaces.sets and factory.vector:
                raise UsageError(
                    "A vector env cannot give sets, whose sizes differ. Give a plain env, and env.num_envs."
                )
            if rooms.lacking(envs.spaces, factory):
                raise _Measured(rooms.measure(envs, factory))
            goes_on = partial(_goes_on, ask=ask, spaces=envs.spaces, compares=compares, metric=metric)
            seen = play(envs, goes_on, bool(ask.limited)) if steps else None
            generators = copies.generators_used(envs) if ask.thorough and steps else []
            rules, goal_fault = _goals(envs, seen) if ask.goals else (None, None)
            carried = copies.carries_over(envs) if steps and not factory.is_stock else Carried()
            patience = LEAST_PATIENCE + 3 * (time.monotonic() - start)
            company = _company(envs, factory, seen, ask, patience) if compares else Company()
        return Survey(
            asked=ask,
            spaces=envs.spaces if factory.is_stock else _with_origins(envs.spaces, seen),
            carries_over=carried.anything,
            traits=envs.traits,
            company=company,
            play=seen and dataclasses.replace(seen, opening=[], readings=[], actions=[]),
            shape=_shape(factory, seen, envs.spaces, ask, company, carried),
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
        or episodes.is_unsettled(seen, ask.shape_steps)
        or bool(ask.limited and not _has_shown_metrics(seen) and seen.seconds < METRIC_SECONDS)
        or bool(
            metric and metric not in seen.metrics and not _has_shown_metrics(seen) and seen.seconds < METRIC_SECONDS
        )
    )


def _most_compared(ask: Ask) -> int:
    return OPENING_STEPS if ask.thorough else COMPARED_STEPS


def _has_shown_metrics(seen: Play) -> bool:
    return len(seen.episodes) >= FIRST_EPISODES


def _shape(
    factory: EnvFactory, seen: Play | None, spaces: Spaces, ask: Ask, company: Company, carried: Carried
) -> Shape:
    if seen is None or not ask.shape_steps:
        return Shape()
    shape = episodes.shape_of(seen.within(ask.shape_steps), spaces.time_limit)
    if carried.observation:  # An idle episode would use up a problem, and say nothing of the next.
        return shape._replace(has_offset=False)
    if not (ask.luck and shape.length and company.repeats):
        return shape
    seen = seen.within(ask.shape_steps)
    return shape._replace(
        is_mostly_luck=episodes.is_mostly_luck(factory, seen, shape.length),
        is_immediate=episodes.is_immediate(factory, seen, shape.length),
    )


def _with_origins(spaces: Spaces, seen: Play | None) -> Spaces:
    steps = seen.opening[:COMPARED_STEPS] if seen else []
    rows = [obs.leaves for step in steps for obs in (step.obs, step.next_obs)]
    return origins.with_origins(spaces, [np.concatenate(x) for x in zip(*rows, strict=True)]) if rows else spaces


def _goals(envs: EnvBatch, seen: Play | None) -> tuple[GoalRules | None, str | None]:
    try:
        return goals.examine(envs, seen.opening[:GOAL_STEPS] if seen else []), None
    except goals.Unfit as fault:
        return None, str(fault)


def _company(envs: EnvBatch, factory: EnvFactory, seen: Play | None, ask: Ask, patience: float) -> Company:
    if factory.shares_processes:  # Trial copies have a process each, but some of the run's will share one.
        envs.close()
        return survey(_in_this_process(factory), Ask()).company
    opening = seen.opening[: _most_compared(ask)] if seen else []
    in_time = sum(total < COMPARED_SECONDS for total in itertools.accumulate(step.seconds for step in opening))
    return copies.compare(envs, factory, [step.essence for step in opening[: max(in_time + 1, 2)]], patience)


def _in_this_process(factory: EnvFactory) -> EnvFactory:
    return factory.changed(subprocess=False, step_timeout=None, workers="auto")
