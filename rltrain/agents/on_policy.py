"""What PPO and PQN share: turning a rollout into λ-returns, and those into shuffled minibatches."""

from collections.abc import Iterator
from typing import Generic, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rltrain.agents.base import Agent
from rltrain.agents.parts.advantages import generalized_advantages
from rltrain.agents.parts.imitation import Pupil
from rltrain.errors import UsageError
from rltrain.kernels import Kernel
from rltrain.optimizers import Optimizer
from rltrain.types import Array, Clock, Observation, Sampling, Step, T, take_rows

ROWS_PER_PASS = 256  # At most, in the passes over a whole rollout.
BYTES_AT_ONCE = 4_000_000  # Of observations. Minibatches go to a kernel together, up to this size.


class Minibatch(NamedTuple, Generic[T]):
    """Rows of a rollout. With memory they are [sequence length * sequences], in time order."""

    obs: Observation[T]
    action: T
    of_action: T  # When it was taken: its log-probability in PPO, its value in PQN, and the aim in MMD.
    value: T
    advantage: T
    target: T
    first: T  # The row begins an episode.
    share: T  # 1 / the number of real rows, and 0 for the padding that keeps the last minibatch's shape.


class OnPolicy(Agent):
    """A subclass calls `plan_epochs`, and defines `_learn_from` and the kernel `assess`."""

    on_policy = True
    refresh_advantages = False
    optimizer: Optimizer
    assess: Kernel  # From observations and actions to `of_action` and `value`.

    def plan_epochs(self, epochs: int, trace_decay: float, sequence_length: int) -> None:
        self.epochs = epochs
        self.gae_lambda = trace_decay
        self.unrolled_steps = sequence_length if self.network.memory else 1
        if self.sampling.batch_size % self.unrolled_steps:
            raise UsageError(
                f"With memory, agent.batch_size ({self.sampling.batch_size}) must be a multiple of "
                f"agent.sequence_length ({sequence_length})."
            )

    @property
    def pupil(self) -> Pupil:
        if not self.network.memory:
            return Pupil(self.sampling, self.optimizer)
        length = self.unrolled_steps
        sequences = Sampling(self.sampling.batch_size // length, 1, self.gamma, sequence_length=length, burn_in=length)
        return Pupil(sequences, self.optimizer)

    def call_kernels(self, obs: Observation[Array], batch: Step) -> None:
        self.act(obs, Clock())
        self._learn_from(next(self._epochs(batch, self._rows(batch), at_once=1)), Clock())

    def predicted_returns(self, batch: Step) -> Tensor:
        return torch.from_numpy(self._evaluate(batch.obs.map(_flatten), _flatten(batch.action))[1])

    def _learn_from(self, minibatches: Minibatch[Array], clock: Clock) -> list[list[float]]:
        """A gradient step for each of the stacked minibatches. Gives their metrics."""
        raise NotImplementedError

    def _rows(self, rollout: Step) -> Minibatch[Array]:
        """The whole rollout as one batch, with advantages under the present critic. `share` is true for real rows."""
        obs = rollout.obs.map(_flatten)
        action = _flatten(rollout.action)
        of_action, value = self._evaluate(obs, action)
        values = value.reshape(rollout.reward.shape)
        next_values = np.roll(values, -1, axis=0)
        cut = rollout.ended.copy()
        cut[-1] = True  # Only here is the next observation not the next row's.
        next_values[cut] = self._evaluate(rollout.next_obs.map(lambda part: part[cut]), rollout.action[cut])[1]
        advantage = generalized_advantages(
            rollout.reward, values, next_values, rollout.terminated, rollout.ended, self.gamma, self.gae_lambda
        ).ravel()
        idle = np.zeros_like(cut) if rollout.idle is None else rollout.idle
        first = np.roll(cut | idle, 1, axis=0).ravel()
        return Minibatch(
            obs=obs,
            action=action,
            of_action=of_action,
            value=value,
            advantage=advantage,
            target=value + advantage,
            first=first,
            share=~idle.ravel(),
        )

    def _evaluate(self, obs: Observation[Array], action: Array) -> tuple[Array, Array]:
        """`assess` for any number of rows. The last pass repeats rows, to keep its shape."""
        size = min(self.sampling.batch_size, ROWS_PER_PASS)
        indices = (np.arange(len(action) + -len(action) % size) % len(action)).reshape(-1, size)
        passes = [
            self.assess.each(*take_rows((obs, action), index)) for index in _in_groups(indices, self._at_once(size))
        ]
        of_action, value = (_flatten(np.concatenate(parts))[: len(action)] for parts in zip(*passes, strict=True))
        return of_action, value

    def _epochs(self, rollout: Step, rows: Minibatch[Array], at_once: int = 0) -> Iterator[Minibatch[Array]]:
        """Several minibatches at a time, stacked."""
        batch_size = self.sampling.batch_size
        at_once = at_once or self._at_once(batch_size)
        for epoch in range(self.epochs):
            if epoch and self.refresh_advantages:
                fresh = self._rows(rollout)
                rows = rows._replace(advantage=fresh.advantage, target=fresh.target)
            indices = shuffled_minibatches(rollout.reward.shape, batch_size, self.unrolled_steps, self.rng)
            for index in _in_groups(indices, at_once):
                real = (index >= 0) & rows.share.take(index)
                share = real / np.maximum(real.sum(1, keepdims=True), 1)
                yield take_rows(rows, index)._replace(share=share)

    def _at_once(self, rows: int) -> int:
        return max(BYTES_AT_ONCE // (rows * sum(part.nbytes for part in self.spaces.blank(1).parts())), 1)


def explained_variance(rows: Minibatch[Array]) -> float:
    real = rows.share > 0
    return float(1 - rows.advantage[real].var() / (rows.target[real].var() + 1e-8))


def shuffled_minibatches(shape: tuple[int, ...], batch_size: int, length: int, rng: np.random.Generator) -> Array:
    """[minibatches, rows]: each row of a [time, env] rollout once, in sequences of `length` steps. -1 pads."""
    steps, lanes = shape
    sequences = _padded(np.arange(steps * lanes).reshape(shape), length).T.reshape(-1, length)
    count = min(batch_size // length, len(sequences))
    sequences = _padded(sequences.take(rng.permutation(len(sequences)), 0), count)
    return sequences.reshape(-1, count, length).transpose(0, 2, 1).reshape(-1, count * length)


def _padded(rows: Array, multiple: int) -> Array:
    return np.concatenate([rows, np.full((-len(rows) % multiple, rows.shape[1]), -1)])


def _in_groups(rows: Array, count: int) -> list[Array]:
    return np.split(rows, range(count, len(rows), count))


def _flatten(array: Array) -> Array:
    return array.reshape(-1, *array.shape[2:])
