"""What a run does with logged data apart from sampling it: cloning, imitating, and scoring on held-out steps."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from rltrain.agents import Agent
from rltrain.agents.parts.imitation import Imitation
from rltrain.buffers.logged import Logged
from rltrain.errors import UsageError
from rltrain.kernels import Kernel
from rltrain.measures import HELD_OUT
from rltrain.optimizers import Optimizer, Target
from rltrain.types import Clock, State

RECENT_EPISODES = 20
LEAST_FADING_STEPS = 100_000  # A short run ends before its values are good enough to be trusted alone.


class Lessons:
    def __init__(
        self, agent: Agent, data: Logged, returns: Sequence[float], clone_updates: int, imitation: float, unit: float
    ) -> None:
        """`returns` are those of the data's episodes, in the env's units. `unit` is as `Imitation` takes it."""
        self.agent = agent
        self.data = data
        self.episode_count = len(returns)
        self.return_mean = float(np.mean(returns))
        self._return_std = float(np.std(returns))
        self.clone_updates = clone_updates
        self.imitation = imitation
        self._pupil = agent.pupil
        self.kernel: Kernel = Imitation(agent, agent.policy, self._pupil, unit).kernel
        self._cloned = 0
        self._recent: list[float] = []

    @property
    def cloning(self) -> bool:
        return self._cloned < self.clone_updates

    def clone(self) -> dict[str, float]:
        """One update of the policy toward the logged actions, and one of the values, at a falling learning rate."""
        agent = self.agent
        (loss,) = self.kernel(self.data.demonstrations(), agent.lr * (1 - self._cloned / self.clone_updates), 1.0)
        if not math.isfinite(loss.item()):
            raise FloatingPointError("the cloning loss is NaN or infinite")
        clock = Clock(updates=self._cloned)
        batch = agent.units.scaled(self.data.sample(clock))
        if self._pupil.improve_values is not None:
            self._pupil.improve_values(batch, clock)
        self._cloned += 1
        if not self.cloning:  # The gradients to come have another size, which stale moments would turn into leaps.
            for part in agent.children():
                if isinstance(part, Optimizer | Target):
                    part.restart()
        return {"cloning_loss": loss.item()}

    def see(self, returns: Sequence[float]) -> None:
        self._recent = [*self._recent, *returns][-RECENT_EPISODES:]

    def imitate(self, clock: Clock) -> dict[str, float]:
        """After an update. It fades out over the run, and pauses while the agent plays better than the data."""
        weight = self.imitation * (1 - clock.steps / max(clock.schedule_steps, LEAST_FADING_STEPS))
        if weight <= 0 or self._beats_the_data():
            return {"imitation": 0.0} if self.imitation else {}
        agent = self.agent
        (loss,) = self.kernel(self.data.demonstrations(), agent.lr * agent.lr_factor(clock), weight)
        return {"imitation": weight, "cloning_loss": loss.item()}

    def _beats_the_data(self) -> bool:
        """By two standard errors, since a pause that luck has earned can ruin a good policy."""
        count = len(self._recent)
        return count > 0 and sum(self._recent) / count > self.return_mean + 2 * self._return_std / math.sqrt(count)

    def call_kernels(self) -> None:
        if self.cloning or self.imitation:
            self.kernel(self.data.example(), 0.0, 1.0)
        if self.cloning and self._pupil.improve_values is not None:
            self._pupil.improve_values(self.data.example(), Clock())

    @torch.no_grad()
    def score(self) -> dict[str, float]:
        """Empty if no steps are held out."""
        if self._pupil.weighted_losses is None:
            return {}
        total = weights = 0.0
        for batch in self.data.held_out():
            losses, weight = self._pupil.weighted_losses(self.agent.policy.tensors(batch))
            total += (losses * weight).sum().item()
            weights += weight.sum().item()
        return {HELD_OUT: total / weights} if weights else {}

    def state_dict(self) -> State:
        own = {"fingerprint": self.data.fingerprint, "cloned": self._cloned, "recent": self._recent}
        return own | {"sampler": self.data.state_dict()}

    def load_state_dict(self, state: State) -> None:
        if state["fingerprint"] != self.data.fingerprint:
            raise UsageError(
                "The data under data.path has changed since this run began, so the run cannot go on from its snapshot. "
                "Set data.path to a copy of the old data, or start a new run from these weights with init_from=."
            )
        self._cloned = state["cloned"]
        self._recent = state["recent"]
        self.data.load_state_dict(state["sampler"])
