"""`rltrain check`: playing an env at random for a few seconds, and saying what training would meet."""

import copy
import itertools
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np

from rltrain.archives import encode_state
from rltrain.config.check import check
from rltrain.config.compose import Composer
from rltrain.config.instantiate import build_group
from rltrain.config.overrides import Overrides
from rltrain.config.resolving import resolve
from rltrain.envs import EnvBatch, EnvFactory, EnvFailure, Finished, probe
from rltrain.envs.batch import BrokenContract
from rltrain.envs.vector import saving
from rltrain.errors import TrainingError, UsageError
from rltrain.figures import figure
from rltrain.spaces import Leaf
from rltrain.types import Array

SECONDS = 2.0
MOST_STEPS = 20_000
COMPARED_STEPS = 100
MOST_LISTED = 12  # The elements of a larger array share one range.
SOURCES = {"numpy": "np.random", "random": "random", "torch": "torch", "spaces": "a space's sample()"}

Line = tuple[str, str]


@dataclass
class _Play:
    lowest: list[Array]
    highest: list[Array]
    rewards: list[float] = field(default_factory=list)
    episodes: list[Finished] = field(default_factory=list)
    terminations: int = 0
    seconds: float = 0.0
    failure: EnvFailure | None = None


def check_env(composer: Composer, given: Overrides) -> Iterator[Line]:
    """A name and a finding for each line. After the last, it raises if training would be refused or would fail."""
    files, reasons = composer.read_files(given)
    config = check(resolve(composer.with_values(files, given)))
    factory: EnvFactory = build_group(config, "env")
    hardware = factory.restore == "reset"
    yield "env", factory.id
    play = None
    try:
        with probe.trying():
            findings = probe.compare_copies(factory, 0 if hardware else COMPARED_STEPS)
            with closing(factory.make()) as env:
                space = env.observation_space
            with probe.one_copy(factory) as envs:
                spaces = envs.spaces
                play = None if hardware else _play(envs)
                used = [] if hardware else _sources_used(envs)
            if factory.vector:
                with closing(factory.make_vector(1)) as vector:
                    exact = not hardware and saving.can_be_saved(vector)
            else:
                exact = play is not None and not play.failure and _resumes_exactly(factory, play)
    except EnvFailure as error:
        raise TrainingError(f"The check stopped: {error}.") from error

    for index, leaf in enumerate(spaces.leaves):
        yield leaf.name, f"{leaf.pick(space)!s:.200}" if np.prod(leaf.shape) < 2 else _describe(leaf)
        if play is not None:
            yield from _ranges(leaf, leaf.pick(space), play.lowest[index], play.highest[index])
    masks = f", with a mask from its {spaces.mask_source}" if spaces.mask_source else ""
    yield "actions", spaces.actions.describe() + masks
    if play is None:
        yield "play", "none, because env.restore=reset stands for an env that should take no trial steps"
    else:
        yield from _outcomes(play, spaces.time_limit)
        also = f"; it also draws on {', '.join(used)}, which rltrain seeds for each episode" if used else ""
        yield "seeds", f"one seed gives one run{also}" if findings.repeats else probe.UNREPEATABLE
    yield "copies", f"one at a time, because {findings.alone}" if findings.alone else "several can run side by side"
    yield "resume", "will be exact" if exact else UNSAVED if factory.vector else INEXACT[hardware]
    for name, reason in reasons.items():
        yield f"agent={config['choices']['agent']}" if name == "chose" else f"  {name}", reason
    if faults := findings.faults(several=factory.copies > 1 or config["trainer"]["actors"] > 0):
        raise UsageError(" ".join(faults))
    if play is not None and play.failure:
        fix = "To train in spite of that, set env.on_error=skip."
        raise TrainingError(f"At step {len(play.rewards) + 1} of random play, {play.failure}. {fix}")


UNSAVED = "will cut the episodes in progress, unless you give the vector env state_dict and load_state_dict"
INEXACT = {
    True: "will cut the episodes in progress, because of env.restore=reset",
    False: (
        "will not be exact: a new copy did not repeat an episode from its seed and actions. If the env carries "
        "something from one episode to the next, give it state_dict and load_state_dict"
    ),
}


def _play(envs: EnvBatch) -> _Play:
    rng = np.random.default_rng(0)
    envs.start()
    first = [leaf[0] for leaf in envs.obs.leaves]
    play = _Play(first, first)
    deadline = time.perf_counter() + SECONDS
    while time.perf_counter() < deadline and len(play.rewards) < MOST_STEPS:
        action = envs.spaces.actions.sample(rng, 1, envs.obs.mask)
        start = time.perf_counter()
        try:
            stepped = envs.step(action)
        except BrokenContract:
            raise
        except EnvFailure as failure:
            play.failure = failure
            break
        play.seconds += time.perf_counter() - start
        play.lowest = [np.minimum(old, new[0]) for old, new in zip(play.lowest, stepped.next_obs.leaves, strict=True)]
        play.highest = [np.maximum(old, new[0]) for old, new in zip(play.highest, stepped.next_obs.leaves, strict=True)]
        play.rewards.append(stepped.reward.item())
        play.episodes += stepped.finished
        play.terminations += bool(stepped.finished) and stepped.terminated.item()
    return play


def _sources_used(envs: EnvBatch) -> list[str]:
    try:
        state = envs.state_dict()
        encode_state(state, {})
    except TypeError as error:
        raise UsageError(f"The state_dict of the env cannot be saved: {error}.") from error
    return [SOURCES.get(name, name) for name in state["episodes"][0].get("usage", {}).get("used", [])]


def _resumes_exactly(factory: EnvFactory, play: _Play) -> bool:
    """From the middle of the second episode, if that is in reach, since an env may remember the first."""
    steps = max(min(COMPARED_STEPS, len(play.rewards) // 4), 1)
    lengths = [episode.length for episode in play.episodes]
    with probe.one_copy(factory) as envs:
        envs.start()
        list(itertools.islice(probe.random_steps(envs), lengths[0] + lengths[1] // 2 if len(lengths) > 1 else steps))
        state = copy.deepcopy(envs.state_dict())
        expected = list(itertools.islice(probe.random_steps(envs), steps))
    with probe.one_copy(factory) as envs:
        return not envs.load_state_dict(state) and list(itertools.islice(probe.random_steps(envs), steps)) == expected


def _describe(leaf: Leaf) -> str:
    return f"{'categories' if leaf.sizes else leaf.dtype} of shape {leaf.shape}"


def _ranges(leaf: Leaf, space: gym.Space[object], lowest: Array, highest: Array) -> Iterator[Line]:
    outside = np.zeros(leaf.shape, bool)
    if isinstance(space, gym.spaces.Box):
        outside = (lowest < space.low) | (highest > space.high)
    indices: list[tuple[int, ...]] = list(np.ndindex(leaf.shape)) if lowest.size <= MOST_LISTED else [()]
    for index in indices:
        low = float(lowest[index].min())
        high = float(highest[index].max())
        seen = f"always {figure(low)}" if low == high else f"{figure(low)} to {figure(high)}"
        yield (
            f"  {list(index) if index else 'seen'}",
            seen + ", outside its space's bounds" * bool(outside[index].any()),
        )


def _outcomes(play: _Play, time_limit: int | None) -> Iterator[Line]:
    if not play.rewards:
        return
    rewards = np.array(play.rewards)
    spread = f"{figure(rewards.min())} to {figure(rewards.max())}, mean {figure(rewards.mean())}"
    yield "rewards", f"{spread}; {np.count_nonzero(rewards) / len(rewards):.1%} of {len(rewards):,} steps are not 0"
    limit = f"the time limit is {time_limit:,}" if time_limit else "there is no time limit"
    if play.episodes:
        lengths = [episode.length for episode in play.episodes]
        returns = np.array([episode.total_reward for episode in play.episodes])
        span = f"{min(lengths):,}" + f" to {max(lengths):,}" * (max(lengths) > min(lengths))
        yield "episodes", f"{len(lengths):,} of {span} steps, of which {play.terminations:,} terminated; {limit}"
        yield "random play", f"return {figure(returns.mean())}, standard deviation {figure(returns.std())}"
        if names := sorted({name for episode in play.episodes for name in episode.metrics}):
            yield "metrics", ", ".join(names)
    else:
        yield "episodes", f"none ended, and {limit}" + ". Set env.max_episode_steps if they never do" * (not time_limit)
    yield "speed", f"{len(rewards) / play.seconds:,.0f} steps a second, in one copy"
