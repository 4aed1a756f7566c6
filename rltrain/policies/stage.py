"""The env that a trained policy is tried on after training, with episodes that its run has never seen."""

import contextlib
import dataclasses
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Le

from rltrain.config import trees
from rltrain.config.compose import Composer
from rltrain.config.overrides import Overrides
from rltrain.config.values import validate
from rltrain.envs import EnvFailure
from rltrain.envs.making.baselines import Rule
from rltrain.envs.making.tape import Listed, Tape, Taped
from rltrain.envs.survey import Ask, survey
from rltrain.errors import TrainingError, UsageError
from rltrain.jobs import findings
from rltrain.jobs.baselines import ready_baseline, require_same_spaces
from rltrain.jobs.running import one_at_a_time
from rltrain.jobs.trained import Trained
from rltrain.marks.ranges import MOST_EPISODES, Count, PositiveInt
from rltrain.measures import Measures, Names, Objective, limits
from rltrain.randomness import seeds
from rltrain.spaces import Actions, Spaces
from rltrain.training.evaluation import Evaluator, Played
from rltrain.types import Array

Episodes = int | Sequence[Mapping[str, Any]]
"""How many, or for a backtest the options that each is reset with."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    words: Sequence[str] = ()  # Settings of the env.
    episodes: Episodes
    seed: int = 0
    baselines: Mapping[str, str | Rule] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Request(Setup):
    """An evaluation's."""

    sample: bool
    trace: Path | None
    video: Path | None
    video_episodes: int


@dataclass
class Stage:
    evaluator: Evaluator
    limits: limits.Limits
    names: Names

    def measures(self, played: Played | None) -> Measures:
        assert played is not None
        return Measures(played.returns, list(map(self.names.admit, played.measures.metrics)))

    def taping(self, play: Callable[[Evaluator], Played | None]) -> tuple[Measures, list[Taped]]:
        """The tape must be in this process. So an env that has subprocesses plays here, one copy at a time."""
        episodes: list[Taped] = []
        factory = self.evaluator.factory
        tape = partial(Tape, spaces=self.evaluator.spaces, episodes=episodes)
        here = factory.changed(subprocess=False, step_timeout=None, single_wrappers=[*factory.single_wrappers, tape])
        envs = 1 if factory.subprocess else self.evaluator.envs
        rooms = dict(self.evaluator.rooms)
        measures = self.measures(play(dataclasses.replace(self.evaluator, factory=here, envs=envs)))
        if rooms != self.evaluator.rooms:  # It began again, so the tape has some episodes twice.
            return self.taping(play)
        return measures, episodes[: len(measures.returns)]


@contextlib.contextmanager
def staged(trained: Trained, setup: Setup, memory_size: int, recalls: bool) -> Iterator[Stage]:
    """If the policy `recalls` by itself, the env adds nothing to its observations."""
    seed = validate("seed", setup.seed, [Count])
    listed = _listed(setup.episodes)
    count = validate("episodes", len(listed) or setup.episodes, [Annotated[PositiveInt, Le(MOST_EPISODES)]])
    factory, is_changed = trained.evaluation_factory(env_settings(setup.words))
    factory = factory.changed(set_room={}) if factory.restore != "reset" else factory
    spaces = trained.spaces.plain if recalls else trained.spaces
    factory = factory.changed(history=0, clock=None) if recalls else factory
    if listed:
        numbers = {seeds.integer(seed, seeds.Stream.FRESH_EPISODES, number): number for number in range(count)}
        factory = factory.changed(single_wrappers=[partial(Listed, options=listed, numbers=numbers)])
    trainer = trained.config["trainer"]
    held = limits.limits_of(validate("trainer.constraints", trainer["constraints"], [dict]), factory.metrics)
    names = Names([Objective(str(trainer["objective"])).name, *factory.metrics, *limits.names_of(held)])
    with one_at_a_time(), on_one_thread():
        try:
            found = survey(factory, Ask())
            for fault in findings.faults(found, several=False):
                print(f"Warning: {fault}", file=sys.stderr)
            if trained.is_from_a_table and _lie_within(spaces, found.spaces):
                spaces = dataclasses.replace(spaces, time_limit=found.spaces.time_limit)
            elif is_changed:
                require_same_spaces(factory.id, found.spaces, spaces)
                spaces = found.spaces.with_origins_of(spaces)
            evaluator = Evaluator(
                factory,
                spaces,
                seed=seed,
                episodes=count,
                envs=trainer["eval_envs"],
                max_steps=trainer["eval_max_steps"],
                epsilon=0.0,
                memory_size=memory_size,
                stream=seeds.Stream.FRESH_EPISODES,
                alone=found.company.alone,
                in_turn=found.carries_over and not listed,
                translators=found.traits.translators,
            )
            for name, given in setup.baselines.items():
                evaluator.baselines[name] = ready_baseline(evaluator, name, given, trained.other)
            yield Stage(evaluator, held, names)
        except EnvFailure as error:
            raise TrainingError(f"The evaluation stopped: {error}.") from error


def _lie_within(logged: Spaces, env: Spaces) -> bool:
    """A table shows only the actions that were taken, and not the precision of its numbers."""

    def form(spaces: Spaces) -> tuple[Any, ...]:
        leaves = [(leaf.path, leaf.shape, leaf.sizes) for leaf in spaces.leaves]
        return leaves, spaces.actions.kind, spaces.actions.shape, spaces.mask_source, spaces.bounds_source

    def ends(actions: Actions) -> tuple[Array, Array]:
        return np.append(actions.starts, actions.low), np.append(np.add(actions.starts, actions.sizes), actions.high)

    if form(logged) != form(env) or logged.actions.children:
        return False
    (low, high), (lowest, highest) = ends(logged.actions), ends(env.actions)
    return bool((low >= lowest).all() and (high <= highest).all())


def _listed(episodes: Episodes) -> list[dict[str, Any]]:
    if not isinstance(episodes, list | tuple):
        return []
    if not episodes or not all(isinstance(options, Mapping) for options in episodes):
        raise UsageError("A backtest's episodes are a list of options for reset, as in [{start: 1}, {start: 169}].")
    return list(map(dict, episodes))


def env_settings(words: Sequence[str], composer: Composer | None = None) -> Overrides:
    given = (composer or Composer()).parse([re.sub(r"^eval_env\.", "env.", word) for word in words])
    keys = [*given.choices, *given.paths, *(override.key_or_group for override in given.values)]
    for key in keys:
        if not trees.within(key, "env"):
            raise UsageError(f"This command can change only the env, as with env.kwargs.NAME=VALUE, and not {key}.")
    return given


@contextlib.contextmanager
def on_one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
