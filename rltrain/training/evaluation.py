"""Playing whole episodes with the greedy policy, on envs and seeds that training never uses."""

import logging
from collections.abc import Callable
from contextlib import closing

import numpy as np

from rltrain import seeds
from rltrain.agents import Policy
from rltrain.envs import EnvFactory, make_pool
from rltrain.spaces import Spaces

logger = logging.getLogger(__name__)


class Evaluator:
    """Each evaluation makes new envs and plays the same seeds, so its result depends on the weights alone."""

    def __init__(
        self,
        factory: EnvFactory,
        spaces: Spaces,
        *,
        seed: int,
        episodes: int,
        envs: int,
        max_steps: int,
        epsilon: float,
    ) -> None:
        self._factory, self._spaces, self._seed, self._epsilon = factory, spaces, seed, epsilon
        self._episodes, self._envs = episodes, min(envs, episodes)
        self._cap = max_steps if spaces.time_limit is None else None
        self._warned = False

    def __call__(self, policy: Policy, abandon: Callable[[], object] = lambda: False) -> list[float] | None:
        """The return of each episode, or None if `abandon` came true first."""
        actions, rng = (
            self._spaces.actions,
            np.random.default_rng(seeds.sequence(self._seed, seeds.Stream.EVALUATION_ACTIONS)),
        )
        returns, lengths = [0.0] * self._episodes, [0] * self._episodes
        waiting = iter(range(self._episodes))
        memory = self._spaces.blank(self._envs, policy.memory_size).memory
        playing, parts = {}, {}  # By lane: the episode's number, and its latest observation.
        with closing(make_pool(self._factory, self._envs, self._spaces)) as pool:
            free = list(range(self._envs))
            while not abandon():
                begun = dict(zip(free, waiting, strict=False))
                calls = [(i, seeds.integer(self._seed, seeds.Stream.EVALUATION_EPISODES, n)) for i, n in begun.items()]
                parts.update(zip(begun, pool.call("reset", calls), strict=True))
                playing.update(begun)
                if not playing:
                    return returns
                lanes = list(playing)
                obs = pool.stack([parts[i] for i in lanes], None if memory is None else memory[lanes])
                action, state = policy.greedy(obs)
                action = actions.mix(action, self._epsilon, rng, obs.mask)
                free = []
                for i, outcome in zip(
                    lanes, pool.call("step", zip(lanes, actions.to_env(action), strict=True)), strict=True
                ):
                    parts[i] = outcome.parts
                    returns[playing[i]] += outcome.score
                    lengths[playing[i]] += 1
                    if outcome.ended or self._capped(lengths[playing[i]]):
                        del playing[i]
                        free.append(i)
                if memory is not None:
                    memory[lanes] = state
                    memory[free] = 0
        return None

    def _capped(self, length: int) -> bool:
        if length == self._cap and not self._warned:
            self._warned = True
            logger.warning(
                "The env has no time limit, so evaluation episodes are cut at %d steps. "
                "Set env.max_episode_steps or trainer.eval_max_steps.",
                length,
            )
        return length == self._cap
