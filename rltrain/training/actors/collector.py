"""The learner's side: it asks the actors for steps, and hands them to the loop one at a time."""

import dataclasses
import logging
import statistics
import time
from collections import deque

from rltrain.agents import Agent
from rltrain.kernels import Backend, to_array
from rltrain.randomness import seeds
from rltrain.training.actors.actor import Recipe, Reply, Request
from rltrain.training.actors.transports import Transport
from rltrain.training.collector import Collected, Collector, CollectorLost
from rltrain.training.settings import Settings
from rltrain.types import Array, Clock, State

logger = logging.getLogger(__name__)

WAIT_SECONDS = 0.25  # The longest that the loop goes without looking at signals and budgets.
SILENCE_SECONDS = 60.0


class ActorCollector(Collector):
    """An actor is asked for more as its reply is taken, so it is never more than one batch ahead of the learner,
    and the updates per step are those configured whichever side is slower."""

    def __init__(self, transport: Transport, recipe: Recipe, agent: Agent, settings: Settings) -> None:
        super().__init__(recipe.factory.num_envs)
        self._transport = transport
        self._recipe = recipe
        self._agent = agent
        self._settings = settings
        self._starts = [0] * settings.actors  # How often each has been started, which gives it new seeds.
        self._versions: dict[int, int | None] = {}  # The step at which each running actor's weights were published.
        self._new: set[int] = set()
        self._weights: dict[str, Array] = {}
        self._version = 0
        self._published_at = -settings.publish_every
        self._steps: deque[Collected] = deque()
        self._deaths = 0
        self._errors = 0
        self._silence = 0.0
        self._replies: list[tuple[int, float, float]] = []  # Since the last log: lag, seconds waited and busy.
        self._waited = 0.0
        self._logged_at = time.perf_counter()

    def use_backend(self, backend: Backend) -> None:
        """Actors run on the CPU, whatever the learner's device."""
        self._recipe = dataclasses.replace(self._recipe, backend="eager" if backend == "eager" else "compiled")

    def collect(self, clock: Clock) -> Collected | None:
        if not self._versions:
            for index in range(self._settings.actors):
                self._start(index)
            for index in range(self._settings.actors):
                self._ask(index, clock)
        if not self._steps:
            self._receive(clock)
        return self._steps.popleft() if self._steps else None

    @property
    def errors(self) -> int:
        return self._errors

    def metrics(self) -> dict[str, float]:
        now = time.perf_counter()
        found = {"actors/learner_waiting": self._waited / (now - self._logged_at), "actors/replaced": self._deaths}
        if self._replies:
            lags, waited, busy = zip(*self._replies, strict=True)
            found |= {
                "actors/policy_lag": statistics.fmean(lags),
                "actors/actor_waiting": sum(waited) / sum(waited + busy),
            }
        self._replies = []
        self._waited = 0.0
        self._logged_at = now
        return found

    def close(self) -> None:
        self._transport.close()

    def state_dict(self) -> State:
        return {"starts": self._starts, "errors": self._errors}

    def load_state_dict(self, state: State) -> list[int]:
        self._starts = state["starts"]
        self._errors = state["errors"]
        return []

    def _start(self, index: int) -> None:
        actors = self._settings.actors
        spread = self._settings.actor_spread
        seed = seeds.integer(self._recipe.seed, seeds.Stream.ACTORS, index, self._starts[index])
        scale = spread ** (1 - 2 * index / (actors - 1)) if actors > 1 else 1.0
        self._transport.start(index, dataclasses.replace(self._recipe, seed=seed, exploration_scale=scale))
        self._starts[index] += 1
        self._versions[index] = None
        self._new.add(index)

    def _ask(self, index: int, clock: Clock) -> None:
        if clock.steps - self._published_at >= self._settings.publish_every:
            self._weights = {name: to_array(x).copy() for name, x in self._agent.policy.state_dict().items()}
            self._version = clock.updates
            self._published_at = clock.steps
        weights = None if self._versions[index] == self._published_at else self._weights
        self._versions[index] = self._published_at
        steps = max(self._settings.actor_batch_steps // self.count, 1)
        self._transport.send(index, Request(dataclasses.replace(clock), steps, weights, self._version))

    def _receive(self, clock: Clock) -> None:
        self.laps.book("other")
        message = self._transport.receive(WAIT_SECONDS)
        self._waited += (waited := self.laps.book("env"))
        if self._silence < SILENCE_SECONDS <= self._silence + waited and message is None:
            logger.warning("No actor has answered for a minute. The env may be stuck, or Ray may have no free CPU.")
        self._silence = self._silence + waited if message is None else 0.0
        if message is None:
            return
        index, reply = message
        if isinstance(reply, Reply):
            self._take(index, reply, clock)
        else:
            self._replace(index, reply)
        self._ask(index, clock)

    def _take(self, index: int, reply: Reply, clock: Clock) -> None:
        if reply.error is not None:
            raise CollectorLost(f"actor {index} raised an exception:\n{reply.error.rstrip()}")
        if index in self._new:
            logger.debug("Actor %d has started, and its policy is %s.", index, reply.backend)
        self._errors += reply.errors
        self._replies = [*self._replies[-999:], (clock.updates - reply.version, reply.waited, reply.busy)]
        for collected in reply.collected:
            cut = range(self.count) if index in self._new else collected.cut
            self._steps.append(collected._replace(first_lane=index * self.count, cut=cut))
            self._new.discard(index)

    def _replace(self, index: int, fate: str) -> None:
        if self._deaths == self._settings.actor_restarts:
            raise CollectorLost(f"actor {index} {fate}, and trainer.actor_restarts={self._deaths} allows no more")
        self._deaths += 1
        logger.warning("Actor %d %s. Starting another in its place.", index, fate)
        self._start(index)
