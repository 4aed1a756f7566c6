"""An actor: a collector with its own envs and its own copy of the policy. Both transports run this class."""

import contextlib
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch

from rltrain.agents import Agent, Role
from rltrain.agents.rehearsal import rehearse
from rltrain.envs import EnvFactory, Episodes, make_batch
from rltrain.kernels import Backend, start_backend
from rltrain.optimizers import flatten_parameters
from rltrain.randomness import generators, seeds
from rltrain.spaces import Spaces
from rltrain.training.collector import Collected, LocalCollector
from rltrain.types import Array, Clock


@dataclass(frozen=True)
class Recipe:
    make_agent: Callable[..., Agent]  # It takes a `seed` and a `role`.
    factory: EnvFactory
    spaces: Spaces
    seed: int
    keep_info: bool = False
    has_limits: bool = False
    exploration_scale: float = 1.0
    backend: Backend = "eager"


class Request(NamedTuple):
    clock: Clock
    steps: int  # Of each env.
    weights: dict[str, Array] | None  # Only if they are newer than the actor's.
    version: int  # The learner's updates when the actor's weights were published.


class Reply(NamedTuple):
    collected: list[Collected]
    version: int
    waited: float  # The seconds between the last reply and this request.
    busy: float
    backend: Backend
    error: str | None = None  # A traceback.
    errors: int = 0  # The failures of envs that were skipped on the way.


class Actor:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._idle_since = time.perf_counter()
        self._backend: Backend = "eager"
        self._parts: tuple[Agent, LocalCollector] | None = None
        self._seeded = contextlib.ExitStack()

    def serve(self, request: Request) -> Reply:
        try:
            agent, collector = self._parts = self._parts or self._build()
            start = time.perf_counter()
            if request.weights is not None:
                agent.policy.load_state_dict({name: torch.tensor(array) for name, array in request.weights.items()})
            errors = collector.errors
            collected = [collector.collect(request.clock) for _ in range(request.steps)]
        except Exception:
            return Reply([], request.version, 0.0, 0.0, self._backend, traceback.format_exc())
        waited = start - self._idle_since
        self._idle_since = time.perf_counter()
        busy = self._idle_since - start
        return Reply(collected, request.version, waited, busy, self._backend, errors=collector.errors - errors)

    def close(self) -> None:
        if self._parts is not None:
            self._parts[1].close()

    def _build(self) -> tuple[Agent, LocalCollector]:
        recipe = self._recipe
        torch.set_num_threads(1)
        self._seeded.enter_context(generators.seeded(recipe.seed))
        seed = seeds.sequence(recipe.seed, seeds.Stream.AGENT)
        agent = recipe.make_agent(seed=seed, role=Role(exploration_scale=recipe.exploration_scale))
        count = recipe.factory.num_envs
        flatten_parameters(agent.policy)  # As the learner's optimizer does, so that its compiled library fits here too.
        kernels = rehearse(agent, lambda: agent.act(recipe.spaces.blank(count, agent.policy.memory_size), Clock()))
        self._backend = start_backend(kernels, recipe.backend)
        episodes = Episodes(recipe.seed, keep_info=recipe.keep_info)
        collector = LocalCollector(make_batch(recipe.factory, count, episodes, recipe.spaces), agent, recipe.has_limits)
        collector.start()
        self._idle_since = time.perf_counter()
        return agent, collector
