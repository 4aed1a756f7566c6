"""A survey of an env, in words."""

import logging
from collections.abc import Collection, Iterator, Sequence

import gymnasium as gym
import numpy as np

from rltrain.envs import EnvFactory
from rltrain.envs.survey import Survey
from rltrain.envs.trials.copies import Company
from rltrain.envs.trials.goals import GoalRules
from rltrain.envs.trials.play import FIRST_EPISODES, Play
from rltrain.errors import UsageError, did_you_mean
from rltrain.measures import RETURN, SUCCESS, Objective
from rltrain.measures.limits import KEY, Limits, names_of
from rltrain.runs.console import ONCE
from rltrain.spaces import Actions, Leaf, bounds, image_layout, masks
from rltrain.spaces.names import outputs
from rltrain.spaces.sets import SetLeaf
from rltrain.text.figures import figure
from rltrain.types import Array

logger = logging.getLogger(__name__)

GENERATORS = {"numpy": "np.random", "random": "random", "torch": "torch", "spaces": "a space's sample()"}
NORMALIZING_KEYS = {
    "NormalizeObservation": "agent.normalize_observations=true",
    "NormalizeReward": "agent.scale_rewards=true",
}
UNREPEATABLE = (
    "Two copies of the env gave different steps for the same seed and actions. So this run cannot be repeated, a "
    "resume will not be exact, and evaluation may play another problem than training. Begin reset with "
    "`super().reset(seed=seed)`, and draw from self.np_random, not from an unseeded generator or the clock."
)

UNREAD = "No network here can read such a space. If it matters, turn it into numbers with a wrapper."

Line = tuple[str, str]


def faults(survey: Survey, several: bool) -> list[str]:
    """What would make a run's results wrong, if it trains on one copy or on `several`."""
    found = []
    if normalizers := survey.traits.normalizers:
        keys = " ".join(NORMALIZING_KEYS[name] for name in normalizers)
        found.append(
            f"The env is wrapped in {' and '.join(normalizers)}, whose statistics neither evaluation, a "
            f"resume nor an exported policy would have, so scores would be wrong. Take that out and set {keys}, "
            "which agent=auto does by itself."
        )
    if survey.company.alone and several:
        found.append(
            f"Only one copy of this env can run at a time: {_why_alone(survey.company)}. Set env.num_envs=1, with no "
            "trainer.actors; or env.subprocess=true with no env.workers, if each process can have a simulator "
            "of its own."
        )
    return found


def heed(survey: Survey, several: bool, begun: bool) -> None:
    """Refuse a new run that has a fault. One that has `begun` is only warned."""
    for fault in faults(survey, several):
        if not begun:
            raise UsageError(fault)
        logger.warning("%s", fault)
    if survey.company.alone and not several:
        why = _why_alone(survey.company)
        logger.info("Training and evaluation will take turns with one copy of the env, because %s.", why)
    tell_unread(survey.traits.unread)
    if not survey.company.repeats:
        logger.warning("%s", UNREPEATABLE, extra=ONCE)


def tell_unread(names: Sequence[str]) -> None:
    if names:
        logger.warning("The agent does not see %s. %s", " or ".join(names), UNREAD, extra=ONCE)


def require_goals(survey: Survey) -> GoalRules:
    if survey.goals is None:
        raise UsageError(f"buffer=hindsight cannot be used, because {survey.goal_fault}. Or set buffer=uniform.")
    return survey.goals


def require_metric(survey: Survey, objective: Objective) -> None:
    if survey.lacks_metric and survey.play is not None:
        name = objective.name
        names = [RETURN, *survey.play.metrics]
        raise UsageError(
            f"trainer.objective={objective.text}, but the last info of {FIRST_EPISODES} random episodes had no number "
            f"named {name}.{did_you_mean(name, names)} The choices are {', '.join(names[:20])}. If the env gives it "
            f"only in some steps or episodes, add env.metrics.{name}=mean."
        )


def require_limited(survey: Survey, limits: Limits, reductions: Collection[str]) -> None:
    """An env that is too slow to tell gets the benefit of the doubt."""
    if (play := survey.play) is None or not limits:
        return
    if play.episodes and not any(episode.is_whole for episode in play.episodes):
        raise UsageError(f"{KEY} limits a mean over episodes, but the env's do not end. Set env.max_episode_steps.")
    for name in names_of(limits):
        if name == SUCCESS:  # Many envs report only success.
            continue
        if name not in play.courses and len(play.episodes) >= FIRST_EPISODES:
            known = f"Its numbers are {', '.join(list(play.courses)[:20])}." if play.courses else "It has no numbers."
            raise UsageError(
                f"{KEY} names {name}, but no info of {len(play.episodes)} random episodes had a number of that name."
                f"{did_you_mean(name, list(play.courses))} {known} If it marks a rare event, give 0 at other times."
            )
        is_lacking = play.episodes and name in play.courses and name not in play.metrics
        if name not in reductions and (is_lacking or play.courses.get(name) == {-1, 1}):
            raise UsageError(
                f"{KEY} names {name}, which changes from step to step. Say what to limit: env.metrics.{name}=sum or "
                "=mean over an episode's steps, or =last for its value at the end."
            )


def lines(survey: Survey, factory: EnvFactory, observations: gym.Space[object]) -> Iterator[Line]:
    """A name and a finding for each line of `rltrain check`."""
    spaces = survey.spaces
    play = survey.play
    for index, leaf in enumerate(spaces.observed):
        if isinstance(leaf, SetLeaf):
            yield leaf.name, describe_set(leaf)
            continue
        kind = f"{'categories' if leaf.sizes else leaf.dtype} of shape {leaf.shape}"
        yield leaf.name, f"{leaf.pick(observations)!s:.200}" if np.prod(leaf.shape) < 2 else kind
        if play is not None and play.lowest:
            seen = [leaf.shifted(x[index], sign=1) if leaf.origin else x[index] for x in (play.lowest, play.highest)]
            yield from _ranges(leaf, spaces.frames, leaf.pick(observations), *seen)
    yield from ((name, f"left out. {UNREAD}") for name in survey.traits.unread)
    yield "actions", spaces.actions.describe()
    yield from _action_ranges(spaces.actions)
    yield "masks", masks.describe(spaces)
    if spaces.bounds_source:
        yield "bounds", bounds.describe(spaces.bounds_source)
    if play is None:
        yield "play", "none, because env.restore=reset stands for an env that should take no trial steps"
    else:
        yield from _outcomes(play, spaces.time_limit)
    yield from copy_lines(survey, factory)


def copy_lines(survey: Survey, factory: EnvFactory) -> Iterator[Line]:
    if survey.play is not None:
        used = ", ".join(GENERATORS.get(name, name) for name in survey.generators)
        also = f"; it also draws on {used}, which rltrain seeds for each episode" if used else ""
        yield "seeds", f"one seed gives one run{also}" if survey.company.repeats else UNREPEATABLE
    alone = survey.company.alone
    yield "copies", f"one at a time, because {_why_alone(survey.company)}" if alone else "several can run side by side"
    yield "resume", "will be exact" if survey.resumes_exactly else _why_inexact(factory)


def describe_set(leaf: SetLeaf) -> str:
    picked = "" if leaf.choice is None else "; the action picks one"
    what = leaf.form if leaf.form in ("nodes", "edges") else "elements"
    columns = ", ".join(leaf.column_names[:20]) or "no features"
    return f"a set with room for {leaf.room:,} {what}, each with {columns}{picked}"


def _why_alone(company: Company) -> str:
    if company.shares_state:
        return "its copies share one simulator, so stepping one changes what another returns"
    return f"a second copy failed while the first was open ({company.refusal})"


def _why_inexact(factory: EnvFactory) -> str:
    if factory.restore == "reset":
        return "will cut the episodes in progress, because of env.restore=reset"
    if factory.vector:
        return "will cut the episodes in progress, unless you give the vector env state_dict and load_state_dict"
    return (
        "will not be exact: a new copy did not repeat an episode from its seed and actions. If the env carries "
        "something from one episode to the next, give it state_dict and load_state_dict"
    )


def _action_ranges(actions: Actions) -> Iterator[Line]:
    for element in outputs(actions):
        own = actions.parts[element.array].actions
        if own.labels:
            yield f"  {element.name}", ", ".join(own.labels)
        elif own.sizes:
            yield f"  {element.name}", f"{element.values[0]} to {element.values[-1]}"
        else:
            yield f"  {element.name}", f"{figure(own.low[element.index])} to {figure(own.high[element.index])}"


def _ranges(leaf: Leaf, frames: int, space: gym.Space[object], lowest: Array, highest: Array) -> Iterator[Line]:
    """An image's pixels share one range."""
    outside = np.zeros(leaf.shape, bool)
    if isinstance(space, gym.spaces.Box):
        outside = (lowest < space.low) | (highest > space.high)
    is_image = image_layout(leaf, frames, "auto") and not leaf.names
    places = [()] if is_image else list(np.ndindex(leaf.frame_of(frames).shape))
    for number, place in enumerate(places):
        index = (slice(None), *place) if frames > 1 else place
        low = float(lowest[index].min())
        high = float(highest[index].max())
        seen = f"always {figure(low)}" if low == high else f"{figure(low)} to {figure(high)}"
        warning = ", outside its space's bounds" if outside[index].any() else ""
        yield f"  {leaf.names[number] if leaf.names else list(place) or 'seen'}", seen + warning


def _outcomes(play: Play, time_limit: int | None) -> Iterator[Line]:
    if not play.rewards:
        return
    rewards = np.array(play.rewards)
    spread = f"{figure(rewards.min())} to {figure(rewards.max())}, mean {figure(rewards.mean())}"
    yield "rewards", f"{spread}; {np.count_nonzero(rewards) / len(rewards):.1%} of {len(rewards):,} steps are not 0"
    limit = f"the time limit is {time_limit:,}" if time_limit else "there is no time limit"
    if play.episodes:
        lengths = [episode.length for episode in play.episodes]
        returns = np.array([episode.total_reward for episode in play.episodes])
        span = f"{min(lengths):,} to {max(lengths):,}" if max(lengths) > min(lengths) else f"{lengths[0]:,}"
        terminations = sum(episode.terminated for episode in play.episodes)
        yield "episodes", f"{len(lengths):,} of {span} steps, of which {terminations:,} terminated; {limit}"
        yield "random play", f"return {figure(returns.mean())}, standard deviation {figure(returns.std())}"
        if names := sorted(play.metrics):
            yield "metrics", ", ".join(names)
    else:
        advice = "" if time_limit else ". Set env.max_episode_steps if they never do"
        yield "episodes", f"none ended, and {limit}{advice}"
    yield "speed", f"{len(rewards) / play.seconds:,.0f} steps a second, in one copy"
