"""Playing whole episodes with a policy or a baseline, on envs and seeds that training never uses."""

import logging
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from rltrain.envs import EnvFactory, EnvFailure, Episodes, make_batch, video
from rltrain.envs.failures import NoRoom
from rltrain.envs.making.baselines import Rule, played_by
from rltrain.errors import UsageError
from rltrain.measures import FAILED, Measures
from rltrain.randomness import generators, seeds
from rltrain.spaces import Spaces
from rltrain.types import Array, Observation

logger = logging.getLogger(__name__)

TRIALS = 5  # Episodes.

Choose = Callable[[Observation[Array]], tuple[Array, Array | None]]
"""From observations to actions and the next recurrent state."""


class Abandoned(Exception):
    """A signal has come."""


class Rival(NamedTuple):
    """Another run's policy, as a baseline."""

    choose: Choose
    memory_size: int
    spaces: Spaces
    settings: dict[str, Any]  # Of the env, so that it sees what it was trained to.


Baseline = Rule | Rival | None
"""None stands for random play."""


class Played(NamedTuple):
    measures: Measures
    reward_range: tuple[float, float]
    action_range: tuple[Array, Array]  # The least and the greatest of each element that the policy chose.
    steps: int

    @property
    def returns(self) -> list[float]:
        return self.measures.returns

    def joined(self, more: "Played") -> "Played":
        return Played(
            Measures([*self.returns, *more.returns], [*self.measures.metrics, *more.measures.metrics]),
            (min(self.reward_range[0], more.reward_range[0]), max(self.reward_range[1], more.reward_range[1])),
            (
                np.minimum(self.action_range[0], more.action_range[0]),
                np.maximum(self.action_range[1], more.action_range[1]),
            ),
            self.steps + more.steps,
        )


@dataclass
class Evaluator:
    """Each evaluation makes new envs and plays the same seeds, so its result depends on the weights alone."""

    factory: EnvFactory
    spaces: Spaces
    _: KW_ONLY
    seed: int
    episodes: int
    first: int = 0  # The number of the first episode.
    envs: int
    max_steps: int  # For an env with no time limit.
    epsilon: float
    memory_size: int = 0
    stream: seeds.Stream = seeds.Stream.EVALUATION_EPISODES
    frame_rate: float | None = None  # Set if each evaluation is to be filmed.
    alone: bool = False  # No other copy of the env may be open meanwhile.
    in_turn: bool = False  # The env's episodes depend on how many came before, so one copy plays them all.
    translators: tuple[str, ...] = ()  # The env's wrappers that change observations or actions.
    depths: dict[int, int] = field(default_factory=dict)  # By a baseline's id, beneath how many of those it plays.
    baselines: dict[str, Baseline] = field(default_factory=dict)  # Those that the user has named.
    rooms: dict[str, int] = field(default_factory=dict)  # For sets that have outgrown those of `spaces`.
    held_out: bool = False  # Its env is not the one that trains.
    renders: bool = False
    warned: bool = False

    @property
    def is_hardware(self) -> bool:
        return self.factory.restore == "reset"

    def __call__(
        self,
        choose: Choose | None,
        abandon: Callable[[], object] = lambda: False,
        show: Callable[[Array], None] | None = None,
    ) -> Played | None:
        """With no `choose`, the actions are random. Gives None if `abandon` came true first.

        If a set outgrows its room, it begins again with more.
        """
        while True:
            try:
                return self._play(self.spaces.with_rooms(self.rooms), choose, abandon, show)
            except NoRoom as failure:
                if not (failure.enough and self.spaces.sets):
                    raise
                self.rooms |= failure.enough

    def _play(
        self, spaces: Spaces, choose: Choose | None, abandon: Callable[[], object], show: Callable[[Array], None] | None
    ) -> Played | None:
        count = 1 if self.alone or self.in_turn or self.is_hardware else min(self.envs, self.episodes)
        cap = self.max_steps if spaces.time_limit is None else None
        episodes = Episodes(
            self.seed, self.stream, self.episodes, self.first, self.in_turn, max_steps=cap, film=show is not None
        )
        rng = np.random.default_rng(seeds.sequence(self.seed, seeds.Stream.EVALUATION_ACTIONS))
        rng.bit_generator.advance(self.first * 2**64)  # type: ignore[attr-defined]
        steps = 0
        returns = [0.0] * self.episodes
        metrics: list[dict[str, float]] = [{}] * self.episodes
        memory = spaces.blank(count, self.memory_size if choose else 0).memory
        actions = spaces.actions
        lowest = np.full(1 + actions.dimensions, np.inf)  # The reward, and then each element of the action.
        highest = -lowest
        with (
            generators.seeded(seeds.integer(self.seed, self.stream)),
            closing(make_batch(self.factory, count, episodes, spaces)) as envs,
        ):
            envs.start()
            while len(lanes := envs.playing):
                if abandon():
                    return None
                obs = envs.obs if memory is None else envs.obs._replace(memory=memory[lanes])
                action, next_memory = choose(obs) if choose else (actions.sample(rng, len(lanes), obs.mask), None)
                stepped = envs.step(actions.mix(action, self.epsilon, rng, obs.mask))
                seen = np.column_stack([stepped.reward, action])
                lowest = np.minimum(lowest, seen.min(0))
                highest = np.maximum(highest, seen.max(0))
                if memory is not None:
                    memory[lanes] = next_memory
                    memory[lanes[stepped.ended]] = 0
                for episode in stepped.finished:
                    steps += episode.length
                    returns[episode.number - self.first] = episode.total_reward
                    metrics[episode.number - self.first] = episode.metrics
                    if episode.capped:
                        self._warn_of_cap()
                if show is not None and stepped.frame is not None:
                    show(stepped.frame)
        least = min(returns)
        returns = [least if FAILED in own else total for total, own in zip(returns, metrics, strict=True)]
        return Played(Measures(returns, metrics), (lowest[0], highest[0]), (lowest[1:], highest[1:]), steps)

    def baseline(self, rule: Baseline, abandon: Callable[[], object] = lambda: False) -> Played | None:
        """A user's function plays one episode at a time, since it may keep state."""
        if rule is None:
            return self(None, abandon)
        if isinstance(rule, Rival):
            own = replace(self, spaces=rule.spaces, memory_size=rule.memory_size, epsilon=0.0, warned=True)
            return replace(own, factory=self.factory.changed(**rule.settings))(rule.choose, abandon)
        return self._ruled(rule, self.depth_of(rule))(None, abandon)

    def depth_of(self, rule: Rule) -> int:
        """A function may have been written for the env with or without a wrapper. It belongs where it scores best,
        among the places at which its actions fit. Hardware is not tried."""
        if id(rule) not in self.depths and self.translators and not self.is_hardware:
            scores = {}
            for depth in range(len(self.translators) + 1):
                trial = replace(self._ruled(rule, depth), stream=seeds.Stream.PROBE, seed=0, first=0, episodes=TRIALS)
                with suppress(EnvFailure, UsageError):
                    scores[depth] = sum(played.returns) if (played := trial(None)) else -np.inf
            self.depths[id(rule)] = max(scores, key=scores.__getitem__, default=0)
        return self.depths.get(id(rule), 0)

    def _ruled(self, rule: Rule, depth: int) -> "Evaluator":
        return replace(self, factory=played_by(rule, self.factory, depth), envs=1, warned=True)

    def film(self, choose: Choose, show: Callable[[Array], None], episodes: int = 1) -> None:
        """Play the first episodes again, one after the other, and `show` a frame of each step."""
        replace(self, factory=video.rendering(self.factory), episodes=episodes, envs=1, warned=True)(choose, show=show)

    def _warn_of_cap(self) -> None:
        if not self.warned:
            self.warned = True
            logger.warning(
                "The env has no time limit, so evaluation episodes are cut at %d steps. "
                "Set env.max_episode_steps or trainer.eval_max_steps.",
                self.max_steps,
            )
