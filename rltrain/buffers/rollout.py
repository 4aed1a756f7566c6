"""The buffer of on-policy agents: it is ready when full, and sampling hands over everything."""

from typing import Annotated, Any, cast

import numpy as np
import optree

from rltrain.buffers.base import Buffer
from rltrain.buffers.charges import Charges
from rltrain.errors import UsageError
from rltrain.marks import Fixed
from rltrain.marks.ranges import PositiveInt
from rltrain.system.ram import require_ram
from rltrain.types import Array, Clock, Observation, Sampling, State, Step, fill


class Rollout(Buffer):
    """A sample is a `Step` of [time, env] arrays. They are views, valid until the next `add`."""

    on_policy = True

    def __init__(
        self,
        *,
        obs: Observation[Array],
        action: Array,
        frames: int,
        sampling: Sampling,
        seed: np.random.SeedSequence,
        rollout_steps: Annotated[PositiveInt, Fixed],
    ) -> None:
        self.rollout_steps = rollout_steps
        self.lanes = len(action)
        self.position = 0
        if sampling.batch_size > rollout_steps * self.lanes:
            raise UsageError(
                f"agent.batch_size ({sampling.batch_size}) is larger than a rollout: buffer.rollout_steps "
                f"({rollout_steps}) times env.num_envs ({self.lanes}). Lower the first or raise another."
            )
        flag = np.zeros(self.lanes, bool)
        reward = np.zeros(self.lanes, np.float32)
        blank: Any = Step(obs=obs, action=action, reward=reward, terminated=flag, ended=flag, next_obs=obs)
        require_ram(sum(x[0].nbytes for x in columns_of(blank)), rollout_steps, "buffer.rollout_steps", self.lanes)
        self._steps = cast(
            Step, optree.tree_map(lambda part: np.zeros((rollout_steps, *part.shape), part.dtype), blank)
        )
        self._columns = columns_of(self._steps)
        self._idle = np.zeros((rollout_steps, self.lanes), bool)
        self._charges: Charges | None = None

    def add(self, step: Step, first_lane: int = 0) -> None:
        for column, part in zip(self._columns, columns_of(step), strict=True):
            column[self.position] = part
        self._idle[self.position] = False if step.idle is None else step.idle
        if self._charges is not None:
            self._charges.put(self.position, step.cost)
        self.position += 1

    def keep_costs(self, limits: int) -> None:
        self._charges = Charges(self._steps.reward, limits)

    def reprice(self, weights: Array) -> None:
        assert self._charges is not None
        self._charges.reprice(weights, self.position)

    def cut_episode(self, lane: int) -> None:
        if self.position:
            self._steps.ended[self.position - 1, lane] = True

    def __len__(self) -> int:
        return int(np.count_nonzero(~self._idle[: self.position]))

    @property
    def ready(self) -> bool:
        return self.position == self.rollout_steps

    def sample(self, clock: Clock) -> Step:
        self.position = 0
        reward = self._steps.reward if self._charges is None else self._charges.net
        return self._steps._replace(reward=reward, idle=self._idle)

    def example(self) -> Step:
        return self._steps

    def check_pacing(self, warmup_steps: int, update_every: int, updates_per_round: int) -> None:
        if (warmup_steps, update_every, updates_per_round) != (0, 1, 1):
            raise UsageError(
                "buffer=rollout updates once whenever it is full, so trainer.warmup_steps must be 0, and "
                "trainer.update_every and trainer.updates_per_round 1. Set buffer.rollout_steps and agent.epochs."
            )

    def state_dict(self) -> State:
        columns = [column[: self.position] for column in self._columns]
        costs = {} if self._charges is None else {"cost": self._charges.costs[: self.position]}
        return {"position": self.position, "columns": columns, "idle": self._idle[: self.position], **costs}

    def load_state_dict(self, state: State) -> None:
        self.position = state["position"]
        for column, saved in zip(self._columns, state["columns"], strict=True):
            fill(column, saved)
        fill(self._idle, state["idle"])
        if self._charges is not None:
            fill(self._charges.costs, state["cost"])


def columns_of(step: Step) -> tuple[Array, ...]:
    return (*step.obs.parts(), step.action, step.reward, step.terminated, step.ended, *step.next_obs.parts())
