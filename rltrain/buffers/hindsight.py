"""Hindsight experience replay (Andrychowicz et al., 2017): a sampled step may get a goal that its episode did reach.

The steps are stored as they happened. Goals, rewards and terminations are replaced in each sample afresh.
"""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Literal, NamedTuple

import numpy as np

from rltrain.buffers.replay import Capacity, Reader, UniformReplay
from rltrain.buffers.samplers import PrioritizedSampler
from rltrain.buffers.windows import NO_STEP, STEP, TERMINAL, n_step_windows
from rltrain.errors import UsageError
from rltrain.marks import Fixed
from rltrain.marks.ranges import Fraction, NonNegative
from rltrain.schedules import Schedule, as_schedule
from rltrain.system.jit import jit
from rltrain.text.figures import figure
from rltrain.types import Array, Clock, Goals, Observation, Sampling, State, same_rewards

logger = logging.getLogger(__name__)

MOST_DISAGREEING = 0.1  # Of the recent steps.
RECENT_STEPS = 100

OWN = -1  # In place of a goal's slot, for a sample that keeps the goal that it had.


class _Relabelled(NamedTuple):
    observations: Callable[[Array], Observation[Array]]
    windows: Callable[[Array], tuple[Array, Array, Array]]


class HindsightReplay(UniformReplay):
    def __init__(
        self,
        *,
        obs: Observation[Array],
        action: Array,
        frames: int,
        sampling: Sampling,
        seed: np.random.SeedSequence,
        goals: Goals,
        capacity: Capacity,
        strategy: Literal["future", "final", "episode"],
        share: Fraction,
        alpha: Annotated[Fraction, Fixed],
        beta: Fraction | Schedule,
        epsilon: NonNegative,
        normalize: Literal["batch", "buffer"],
    ) -> None:
        super().__init__(obs=obs, action=action, frames=frames, sampling=sampling, seed=seed, capacity=capacity)
        self.goals = goals
        self.strategy = strategy
        self.share = share
        self._beta = as_schedule(beta, "buffer.beta", at_most=1)
        if alpha:
            self.sampler = PrioritizedSampler(self.ring, self.sampler.rng, float(alpha), epsilon, normalize)
        self._on_host = goals.desired
        # True for a termination that the goal does not explain, such as a crash. It holds for any goal.
        self._failed = self.ring.columns["failed"] = np.zeros(self.ring.size, bool)
        self._ends_at_goal = True  # For an env with no `compute_terminated`, until a step has shown otherwise.
        self._warned = False
        self._disagreeing = 0.0  # The share of recent steps whose reward was not that of `compute_reward`.

    def beta(self, clock: Clock) -> float:
        return self._beta(clock)

    def scheduled(self, clock: Clock) -> dict[str, float]:
        return {"beta": self.beta(clock)} if isinstance(self.sampler, PrioritizedSampler) else {}

    def inspect(self, slots: Array) -> None:
        """Compare the steps with what the env computes for their own goals."""
        if not len(slots):
            return
        following = (slots + self.ring.lanes) % self.ring.size
        achieved = self._leaves(self.goals.achieved, following)
        desired = self._leaves(self.goals.desired, following)
        paid = self._reward[slots]
        computed = self.goals.reward(achieved, desired)
        self._disagreeing *= max(1 - len(slots) / RECENT_STEPS, 0)
        if not (agrees := same_rewards(computed, paid)).all():  # The env may already show its next goal.
            desired = self._leaves(self.goals.desired, np.where(agrees, following, slots))
            computed = self.goals.reward(achieved, desired)
            self._object_if_different(computed, paid)
        terminated = self._kind[slots] == TERMINAL
        reached = self._reached(achieved, desired, computed)
        self._failed[slots] = terminated & ~reached
        if self.goals.terminated is None and (reached & ~terminated).any():
            self._ends_at_goal = False

    def state_dict(self) -> State:
        return super().state_dict() | {"ends_at_goal": self._ends_at_goal, "disagreeing": self._disagreeing}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._ends_at_goal = state["ends_at_goal"]
        self._disagreeing = state["disagreeing"]

    def _reader(self, anchors: Array) -> Reader:
        ring = self.ring
        before = np.empty_like(anchors)
        after = np.empty_like(anchors)
        _episode_spans(ring.keys(anchors), ring.written, ring.rows, self._age, before, after)
        first = {"future": 1, "final": after, "episode": -before}[self.strategy]
        relabelled, place = self.sampler.rng.random((2, len(anchors)))
        offsets = first + (place * (after - first + 1)).astype(np.int64)
        goals = np.where(relabelled < self.share, (anchors + offsets * ring.lanes) % ring.size, OWN)
        return _Relabelled(partial(self._gather_for, goals), partial(self._windows_for, goals))

    def _gather_for(self, goals: Array, slots: Array) -> Observation[Array]:
        """The last axis of `slots` has one entry for each of the `goals`."""
        obs = self.observations(slots)
        changed = np.flatnonzero(goals != OWN)
        for index, goal in zip(self.goals.desired, self._leaves(self.goals.achieved, goals[changed]), strict=True):
            leaf = obs.leaves[index] if slots.ndim == 2 else obs.leaves[index][None]
            leaf[:, changed] = goal if self.frames == 1 else goal[:, None]
        return obs

    def _windows_for(self, goals: Array, slots: Array) -> tuple[Array, Array, Array]:
        """Each window is copied out, given the rewards and terminations of its goal, and then summed as usual."""
        ring = self.ring
        count = len(slots)
        n_step = self.sampling.n_step
        rows = (slots + ring.lanes * np.arange(n_step + 1)[:, None]) % ring.size
        kinds = self._kind[rows]
        kinds[-1] = NO_STEP
        rewards = self._net[rows]
        goals = np.tile(goals, count // len(goals))
        step, window = np.nonzero(np.logical_and.accumulate(kinds != NO_STEP) & (goals != OWN))
        if len(step):
            achieved = self._leaves(self.goals.achieved, rows[step + 1, window])
            desired = self._leaves(self.goals.achieved, goals[window])
            computed = self.goals.reward(achieved, desired)
            rewards[step, window] = computed - (self._reward[rows[step, window]] - rewards[step, window])
            terminated = self._failed[rows[step, window]]
            if self._ends_at_goal:
                terminated |= self._reached(achieved, desired, computed)
            kinds[step, window] = np.where(terminated, TERMINAL, STEP)
        reward, discount, last = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(count, np.int64)
        gamma = float(self.sampling.gamma)
        n_step_windows(np.arange(count), count, kinds.ravel(), rewards.ravel(), n_step, gamma, reward, discount, last)
        return reward, discount, rows.ravel()[last]

    def _reached(self, achieved: Sequence[Array], desired: Sequence[Array], reward: Array) -> Array:
        """By `compute_terminated`, or else by whether the reward is as high as for hitting the goal exactly."""
        if self.goals.terminated is not None:
            return self.goals.terminated(achieved, desired)
        return reward >= self.goals.reward(desired, desired)

    def _leaves(self, indices: tuple[int, ...], slots: Array) -> list[Array]:
        return [self._obs[index].take(slots, 0) for index in indices]

    def _object_if_different(self, computed: Array, paid: Array) -> None:
        """A few steps may differ by rounding, at the very edge of a goal."""
        if (agrees := same_rewards(computed, paid)).all():
            return
        first = np.argmin(agrees)
        message = (
            f"compute_reward disagrees with step: a step paid {figure(paid[first])}, and compute_reward gives "
            f"{figure(computed[first])} for its goals. So hindsight teaches other rewards than the env pays. Let step "
            "return what compute_reward gives, or start anew with buffer=uniform"
        )
        self._disagreeing += int(np.count_nonzero(~agrees)) / max(len(agrees), RECENT_STEPS)
        if self._disagreeing >= MOST_DISAGREEING:
            raise UsageError(message)
        if not self._warned:
            self._warned = True
            logger.warning("%s.", message)


@jit
def _episode_spans(keys: Array, written: Array, rows: int, age: Array, before: Array, after: Array) -> None:
    """For each key, how many rows before and after it hold observations of its episode.

    A row that is k further on is of the same episode only if its age is k greater, so bisection finds the last.
    """
    lanes = len(written)
    for i, key in enumerate(keys):
        row = key // lanes
        newest = written[key % lanes] - 1
        own_age = age[key % len(age)]
        before[i] = min(own_age, row - max(newest + 1 - rows, 0))
        inside = 1
        outside = newest - row + 1
        while outside - inside > 1:
            middle = (inside + outside) // 2
            if age[(key + middle * lanes) % len(age)] == own_age + middle:
                inside = middle
            else:
                outside = middle
        after[i] = inside
