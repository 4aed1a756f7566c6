"""Playing whole episodes with the greedy policy, on envs and seeds that training never uses."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from rltrain import seeds
from rltrain.agents import Policy
from rltrain.envs import EnvFactory, make_pool, video
from rltrain.spaces import Spaces
from rltrain.types import Array

logger = logging.getLogger(__name__)


@dataclass
class Evaluator:
    """Each evaluation makes new envs and plays the same seeds, so its result depends on the weights alone."""

    factory: EnvFactory
    spaces: Spaces
    _: KW_ONLY
    seed: int
    episodes: int
    envs: int
    max_steps: int  # For an env with no time limit.
    epsilon: float
    stream: seeds.Stream = seeds.Stream.EVALUATION_EPISODES
    warned: bool = False

    def __call__(
        self, policy: Policy, abandon: Callable[[], object] = lambda: False, show: Callable[[Array], None] | None = None
    ) -> list[float] | None:
        """The return of each episode, or None if `abandon` came true first."""
        actions, count = self.spaces.actions, min(self.envs, self.episodes)
        rng = np.random.default_rng(seeds.sequence(self.seed, seeds.Stream.EVALUATION_ACTIONS))
        returns, lengths = [0.0] * self.episodes, [0] * self.episodes
        waiting, free = iter(range(self.episodes)), list(range(count))
        memory = self.spaces.blank(count, policy.memory_size).memory
        playing: dict[int, int] = {}  # The episode in each lane.
        parts: dict[int, list[Array]] = {}  # Its latest observation.
        with closing(make_pool(self.factory, count, self.spaces)) as pool:
            while not abandon():
                begun = dict(zip(free, waiting, strict=False))
                calls = [(lane, seeds.integer(self.seed, self.stream, n)) for lane, n in begun.items()]
                parts.update(zip(begun, pool.call("reset", calls), strict=True))
                playing.update(begun)
                if not playing:
                    return returns
                lanes, free = list(playing), []
                obs = pool.stack([parts[lane] for lane in lanes], None if memory is None else memory[lanes])
                action, state = policy.greedy(obs)
                chosen = actions.to_env(actions.mix(action, self.epsilon, rng, obs.mask))
                for lane, outcome in zip(lanes, pool.call("step", zip(lanes, chosen, strict=True)), strict=True):
                    parts[lane] = outcome.parts
                    returns[playing[lane]] += outcome.score
                    lengths[playing[lane]] += 1
                    if outcome.ended or self._capped(lengths[playing[lane]]):
                        del playing[lane]
                        free.append(lane)
                if memory is not None:
                    memory[lanes] = state
                    memory[free] = 0
                if show is not None:
                    show(*pool.call("render", [(0, None)]))
        return None

    def film(self, policy: Policy, show: Callable[[Array], None], episodes: int = 1) -> None:
        """Play the first episodes again, one after the other, and `show` a frame of each step."""
        replace(self, factory=video.rendering(self.factory), episodes=episodes, envs=1, warned=True)(policy, show=show)

    def _capped(self, length: int) -> bool:
        capped = self.spaces.time_limit is None and length == self.max_steps
        if capped and not self.warned:
            self.warned = True
            logger.warning(
                "The env has no time limit, so evaluation episodes are cut at %d steps. "
                "Set env.max_episode_steps or trainer.eval_max_steps.",
                length,
            )
        return capped
