"""Logged episodes as a buffer that never changes, and mixing those into another buffer's samples."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import optree

from rltrain.buffers.base import Buffer
from rltrain.buffers.replay import UniformReplay
from rltrain.buffers.windows import NO_STEP, TERMINAL
from rltrain.types import Array, Batch, Clock, Episode, Observation, Sample, Sequences, State, Step

MOST_SCORED = 10_000  # Of the held-out steps.
BYTES_AT_ONCE = 2**20


class Logged(Buffer):
    """Its only state is its random generator, which the trainer saves whether or not snapshots hold buffers.

    The data has no recurrent states, so each sampled sequence starts from zeros.
    """

    def __init__(self, replay: UniformReplay, episodes: Iterable[Episode], memory_size: int, held_out: float) -> None:
        """`replay` is empty, with one lane and no memory."""
        self.replay = replay
        self._memory_size = memory_size
        ends = np.fromiter((replay.add_episode(episode)[-1] + 1 for episode in episodes), np.int64)
        digest = hashlib.sha256()
        for column in replay.ring.columns.values():
            digest.update(column[: replay.ring.filled].data)
        self.fingerprint = digest.hexdigest()
        self._held = _slots_to_hold(ends, held_out)
        replay.ring.live[self._held] = False
        self._count = len(replay)

    def __len__(self) -> int:
        return self._count

    @property
    def ready(self) -> bool:
        return True

    def sample(self, clock: Clock) -> Sample[Array]:
        return self.draw(self.replay.sampling.batch_size)

    def draw(self, count: int) -> Sample[Array]:
        return self._with_memory(self.replay.draw(count))

    def demonstrations(self) -> Sample[Array]:
        """A sample with the goals that its actions were taken for."""
        slots = self.replay.sampler.draw_independently(self.replay.sampling.batch_size)
        return self._with_memory(self.replay.at(slots))

    def example(self) -> Sample[Array]:
        return self._with_memory(self.replay.example())

    def held_out(self) -> Iterator[Sample[Array]]:
        slots = self._held[:: max(math.ceil(len(self._held) / MOST_SCORED), 1)]
        size = self.replay.sampling.batch_size
        for start in range(0, len(slots), size):
            self.replay.ring.live[self._held] = True
            batch = self.replay.at(slots[start : start + size])
            self.replay.ring.live[self._held] = False
            yield self._with_memory(batch)

    def observations(self) -> Iterator[Observation[Array]]:
        """Those of the steps that are learned from, in blocks."""
        ring = self.replay.ring
        size = max(BYTES_AT_ONCE // sum(part.nbytes for part in self.replay.observations(np.arange(1)).parts()), 1)
        for start in range(0, ring.filled, size):
            if len(slots := start + np.flatnonzero(ring.live[start : start + size])):
                yield self.replay.observations(slots)

    def outcomes(self) -> tuple[Array, Array, Array]:
        """Each step's reward, whether it terminated, and whether it ended its episode."""
        ring = self.replay.ring
        kind = ring.columns["kind"][: ring.filled]
        is_step = kind != NO_STEP
        return ring.columns["reward"][: ring.filled][is_step], kind[is_step] == TERMINAL, ~np.roll(is_step, -1)[is_step]

    def state_dict(self) -> State:
        return self.replay.sampler.state_dict()

    def load_state_dict(self, state: State) -> None:
        self.replay.sampler.load_state_dict(state)

    def _with_memory(self, batch: Sample[Array]) -> Sample[Array]:
        if not isinstance(batch, Sequences):
            return batch
        memory = np.zeros((*batch.restart.shape, self._memory_size), np.float32)
        return batch._replace(obs=batch.obs._replace(memory=memory))


class Mixed(Buffer):
    """Each sample ends with a fixed number of logged steps (Ball et al., 2023, RLPD). All else is `own`'s."""

    def __init__(self, own: UniformReplay, logged: Logged, share: float) -> None:
        self.own = own
        self._logged = logged
        size = own.sampling.batch_size
        self._logged_count = max(round(share * size), 1)
        self._own_count = size - self._logged_count

    def add(self, step: Step, first_lane: int = 0) -> None:
        self.own.add(step, first_lane)

    def keep_costs(self, limits: int) -> None:
        """The data's were kept as it was loaded."""
        self.own.keep_costs(limits)

    def reprice(self, weights: Array) -> None:
        self.own.reprice(weights)
        self._logged.replay.reprice(weights)

    def cut_episode(self, lane: int) -> None:
        self.own.cut_episode(lane)

    def __len__(self) -> int:
        return len(self.own)

    @property
    def ready(self) -> bool:
        return self.own.ready

    def sample(self, clock: Clock) -> Sample[Array]:
        logged: Any = self._logged.draw(self._logged_count)
        if not self._own_count:
            return logged
        own: Any = self.own.draw(self._own_count, self.own.beta(clock))
        axis = 0 if isinstance(own, Batch) else 1
        # Sequences have time first, except in their weights.
        joined: Any = optree.tree_map(lambda *pair: np.concatenate(pair, min(axis, pair[0].ndim - 1)), own, logged)
        return joined

    def report(self, errors: Array, samples_ago: int = 0) -> None:
        if self._own_count:
            self.own.report(errors[: self._own_count], samples_ago)

    def example(self) -> Sample[Array]:
        return self.own.example()

    def check_pacing(self, warmup_steps: int, update_every: int, updates_per_round: int) -> None:
        self.own.check_pacing(warmup_steps, update_every, updates_per_round)

    def scheduled(self, clock: Clock) -> dict[str, float]:
        return self.own.scheduled(clock)

    def state_dict(self) -> State:
        return self.own.state_dict()

    def load_state_dict(self, state: State) -> None:
        self.own.load_state_dict(state)


def _slots_to_hold(ends: Array, share: float) -> Array:
    """Evenly spaced episodes, or with too few of those the end of the last. `ends` has their last observations."""
    starts = np.append(0, ends[:-1] + 1)
    if count := int(share * len(ends)):
        chosen = ((np.arange(count) + 0.5) * len(ends) / count).astype(np.int64)
        return np.concatenate([np.arange(starts[i], ends[i]) for i in chosen])
    steps = int((ends - starts).sum())
    return np.arange(max(ends[-1] - min(math.ceil(share * steps), steps - 1), starts[-1]), ends[-1])
