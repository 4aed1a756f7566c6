"""An agent with all that it learns from, and the pace at which it does."""

import dataclasses
import logging
import math
from typing import Any, NamedTuple

from rltrain.agents import Agent
from rltrain.agents.rehearsal import kernels_of, rehearse
from rltrain.buffers import Buffer
from rltrain.buffers.base import LONGEST_ROUND
from rltrain.errors import UsageError
from rltrain.kernels import Kernel
from rltrain.kernels.resident import on_host
from rltrain.training.collector import Collected
from rltrain.training.laps import Laps
from rltrain.training.lessons import Lessons
from rltrain.training.limits.keeper import Keeper
from rltrain.training.settings import Settings
from rltrain.types import Clock, State, Update

logger = logging.getLogger(__name__)


class Latest(NamedTuple):
    batch: Any  # With its rewards as they are learned from.
    update: Update


class Learner:
    """It never asks what kind of agent or buffer it has. A rollout buffer is simply ready when it is full."""

    def __init__(
        self,
        agent: Agent,
        buffer: Buffer,
        pacing: Settings,
        lessons: Lessons | None,
        step_cost: int = 1,
        keeper: Keeper | None = None,
    ) -> None:
        buffer.check_pacing(pacing.warmup_steps, pacing.update_every, pacing.updates_per_round)
        self.agent = agent
        self.buffer = buffer
        self.lessons = lessons
        self.keeper = keeper
        random_steps = 0 if self.is_cloning else pacing.warmup_steps  # A clone plays its own warm-up.
        self.clock = Clock(warmup_steps=random_steps, schedule_steps=pacing.schedule_steps or 1)
        self.metrics: dict[str, float] = {}  # The latest value of each.
        # On a GPU, several updates go in one trip. But a user's class may read a batch or a result itself.
        is_built_in = all(method.__module__.startswith("rltrain.") for method in (agent.improve, agent.update))
        self.can_queue = is_built_in and not agent.on_policy and not agent.link.is_direct
        self._pacing = pacing
        self._step_cost = step_cost
        self._refill_from = 0  # The step at which the buffer was last empty.
        self._owed = 0  # The updates that the latest step has earned, and that have not been made yet.
        self._latest: tuple[Any, Update] | None = None

    @property
    def is_cloning(self) -> bool:
        return self.lessons is not None and self.lessons.cloning

    @property
    def is_due(self) -> bool:
        return self._owed > 0 and self.buffer.ready and self.clock.updates != self._pacing.max_updates

    @property
    def latest(self) -> Latest | None:
        if self._latest is None:
            return None
        batch, update = self._latest
        return Latest(self.agent.units.scaled(on_host(batch)), update)

    @property
    def prices(self) -> dict[str, float]:
        return {} if self.keeper is None else self.keeper.prices

    @property
    def kernels(self) -> list[Kernel]:
        return kernels_of(self.agent) + ([] if self.lessons is None else [self.lessons.kernel])

    def rehearse(self, envs: int) -> list[Kernel]:
        """The `kernels`, of which each that training will call now knows its shapes."""
        agent = self.agent

        def calls() -> None:
            agent.call_kernels(agent.spaces.blank(envs, agent.policy.memory_size), self.buffer.example())
            if self.lessons is not None:
                self.lessons.call_kernels()

        rehearse(agent, calls)
        return self.kernels

    def store(self, collected: Collected) -> None:
        """Keep a step of every env, and count it."""
        for row in collected.cut:
            self.buffer.cut_episode(collected.first_lane + row)
        step, charge = (collected.step, None) if self.keeper is None else self.keeper.charged(collected, self.clock)
        if step.idle is None or step.count:
            self.buffer.add(self.agent.units.observe(step, self.clock, charge), collected.first_lane)
        if collected.episodes:
            self.clock.episodes += len(collected.episodes)
            if self.lessons is not None:
                self.lessons.see([episode.total_reward for episode in collected.episodes])
        self.count_steps(self._step_cost * collected.step.count)

    def count_steps(self, count: int) -> None:
        self.clock.steps += count
        since_warmup = self.clock.steps - self._refill_from - self._pacing.warmup_steps
        self._owed = self._pacing.updates_due(since_warmup - count, since_warmup)

    def learn(self, laps: Laps, one_by_one: bool) -> None:
        """Make an update that is due, or as many as can go to a GPU together."""
        laps.book("other")
        if self.can_queue and not one_by_one:
            self._learn_round(laps)
            return
        batch = self.buffer.sample(self.clock)
        laps.book("sampling")
        update = self.agent.update(batch, self.clock)
        self._latest = batch, update
        if self.lessons is not None:
            update.metrics.update(self.lessons.imitate(self.clock))
        laps.book("updating")
        self._take(update, 0)
        laps.book("sampling")

    def rest(self) -> None:
        """Updates that could not be made now are never made up for."""
        self._owed = 0

    def refill(self) -> None:
        """After a snapshot that had no buffer."""
        self._refill_from = self.clock.steps
        logger.warning(
            "This snapshot has no buffer. The policy will refill it for %d steps before updates go on at their "
            "usual rate, and the run will differ from one that never stopped.",
            self._pacing.warmup_steps,
        )

    def state_dict(self) -> State:
        """All but the agent and the buffer, which a snapshot keeps in files of their own."""
        return {
            "counters": self.clock.counters(),
            "earlier": self.clock.earlier,
            "refill_from": self._refill_from,
            "owed": self._owed,
            "metrics": self.metrics,
            "lessons": self.lessons and self.lessons.state_dict(),
            "limits": self.keeper and self.keeper.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        if (self.lessons is None) != (state["lessons"] is None):
            raise UsageError("A resume cannot add or remove data.path. Start a new run from this one with init_from=.")
        if self.lessons is not None:
            self.lessons.load_state_dict(state["lessons"])
        if (limits := state["limits"]) and self.keeper is not None:
            self.keeper.load_state_dict(limits)
        for name in self.clock.counters():
            setattr(self.clock, name, state["counters"][name])
        self.clock.earlier = dict(state["earlier"])
        self._refill_from = state["refill_from"]
        self._owed = state["owed"]
        self.metrics.update(state["metrics"])

    def _learn_round(self, laps: Laps) -> None:
        clock = self.clock
        count = int(min(self._owed, LONGEST_ROUND, (self._pacing.max_updates or math.inf) - clock.updates))
        batches = [self.buffer.sample(clock) for _ in range(count)]
        laps.book("sampling")
        clocks = [dataclasses.replace(clock, updates=clock.updates + number) for number in range(count)]
        with self.agent.link.round():
            updates = list(map(self.agent.update, batches, clocks))
        self._latest = batches[-1], updates[-1]
        if self.lessons is not None:
            for update in updates:
                update.metrics.update(self.lessons.imitate(clock))
        laps.book("updating")
        for number, update in enumerate(updates, 1):
            self._take(update, samples_ago=count - number)
        laps.book("sampling")

    def _take(self, update: Update, samples_ago: int) -> None:
        if not math.isfinite(sum(update.metrics.values())):
            name = next(name for name, value in update.metrics.items() if not math.isfinite(value))
            raise FloatingPointError(f"the {name.replace('_', ' ')} is NaN or infinite")
        if update.errors is not None:
            self.buffer.report(update.errors, samples_ago)
        self.metrics.update(update.metrics)
        self.clock.updates += 1
        self._owed -= 1
