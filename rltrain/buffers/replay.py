"""Replay for off-policy agents. Each observation is stored once; windows, stacks and sequences are built on sampling.

A row holds an observation and the step taken from it. A lane's newest row has no step yet, and an episode's last
observation keeps a row that never gets one. Windows stop at such rows, so none spans a reset or the write head.
"""

from collections import deque
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol

import numpy as np

from rltrain.buffers.base import LONGEST_ROUND, Buffer
from rltrain.buffers.charges import Charges
from rltrain.buffers.ring import Ring, row_bytes
from rltrain.buffers.samplers import PrioritizedSampler, UniformSampler
from rltrain.buffers.windows import NO_STEP, STEP, TERMINAL, n_step_windows
from rltrain.errors import UsageError
from rltrain.marks import Fixed
from rltrain.marks.ranges import Fraction, NonNegative, PositiveInt
from rltrain.schedules import Schedule, as_schedule
from rltrain.system.jit import jit
from rltrain.system.ram import require_ram
from rltrain.types import Array, Batch, Clock, Episode, Observation, Sampling, Sequences, State, Step, fill

if TYPE_CHECKING:
    from rltrain.kernels.link import Link

FLOAT = np.dtype(np.float32)
SLOT = np.dtype(np.int64)
Capacity = Annotated[PositiveInt, Fixed]
LEAST_BYTES_FOR_DEVICE = 256  # A smaller row travels about as fast as its number.


class Reader(Protocol):
    """How one sample sees the stored rows. The buffer itself shows them as they were stored."""

    def observations(self, slots: Array, /) -> Observation[Array]: ...

    def windows(self, slots: Array, /) -> tuple[Array, Array, Array]:
        """Their rewards, discounts and next observations' slots."""


class UniformReplay(Buffer):
    """`obs` and `action` are examples with one row per env. With `frames` above 1, their leaves are frame stacks."""

    def __init__(
        self,
        *,
        obs: Observation[Array],
        action: Array,
        frames: int,
        sampling: Sampling,
        seed: np.random.SeedSequence,
        capacity: Capacity,
    ) -> None:
        self.capacity = capacity
        self.frames = frames
        self.sampling = sampling
        self._blank = obs
        lanes = len(action)
        if capacity < 2 * lanes:
            raise UsageError(f"buffer.capacity ({capacity}) must be at least twice the number of envs ({lanes}).")
        layout: dict[str, Any] = {f"obs{i}": (x.shape[1:], x.dtype) for i, x in enumerate(self._stored_parts(obs))}
        names = list(layout)
        layout |= {"action": (action.shape[1:], action.dtype), "reward": ((), np.float32), "kind": ((), np.uint8)}
        layout |= {"age": ((), np.int64)}  # The steps since the episode began.
        require_ram(row_bytes(layout) + PrioritizedSampler.BYTES_PER_SLOT, capacity, "buffer.capacity")
        self.ring = Ring(layout, rows=-(-capacity // lanes) + frames, lanes=lanes)
        self.sampler = UniformSampler(self.ring, np.random.default_rng(seed))
        self._obs = [self.ring.columns[name] for name in names]
        self._action, self._reward, self._kind, self._age = (self.ring.columns[name] for name in list(layout)[-4:])
        self._charges: Charges | None = None
        self._net = self._reward  # What is learned from.
        self._starting = np.ones(lanes, bool)  # The lane's next step begins an episode.
        self._sampled: deque[tuple[Array, Array | None]] = deque(maxlen=LONGEST_ROUND)
        self._sources: list[Any] = list(self._obs)  # What samples take their observations from.
        self._residents: list[Any] = []
        self._on_host: tuple[int, ...] = ()  # The leaves that must stay out of a device's memory.
        self._lanes = np.arange(lanes)
        self._places = np.empty(lanes, np.int64), np.empty(lanes, np.int64)  # Room for what `_advance` finds.
        self._changed = np.empty(5 * lanes, np.int64)
        self._is_one_array = frames == len(self._obs) == 1
        self._empty = True

    def add(self, step: Step, first_lane: int = 0) -> None:
        ring = self.ring
        lanes = self._lanes
        if step.lanes is not None:
            lanes = step.lanes
        elif len(step.reward) < ring.lanes:
            lanes = lanes[first_lane : first_lane + len(step.reward)]
        if step.idle is not None:
            lanes = lanes[~step.idle]
            step = step.taken()
        slots, following = self._places if len(lanes) == ring.lanes else np.empty((2, len(lanes)), np.int64)
        starting = True in self._starting.tolist()
        rows = ring.written, ring.live, self._kind, self._age, self._starting
        changed = _advance(*rows, lanes, step.terminated, step.ended, self.frames, slots, following, self._changed)
        if starting:  # Otherwise these are already there, as the previous step's next observations.
            self._store(slots, step.obs)
        self._store(following, step.next_obs)
        index = _index(slots)
        self._action[index] = step.action
        self._reward[index] = step.reward
        if self._charges is not None:
            self._charges.put(index, step.cost)
        self.sampler.changed(self._changed[:changed])
        self._sampled.clear()
        self._empty = False
        self.inspect(slots)

    def add_episode(self, episode: Episode) -> Array:
        """All at once, into a buffer with one lane and room to spare. Gives the steps' slots."""
        start = int(self.ring.written[0])
        end = start + len(episode.reward)
        for column, part in zip(self._obs, episode.obs.parts(), strict=True):
            column[start : end + 1] = part
        self._action[start:end] = episode.action
        self._reward[start:end] = episode.reward
        if self._charges is not None:
            self._charges.put(slice(start, end), episode.cost)
        self._kind[start:end] = STEP
        self._kind[end - 1] = TERMINAL if episode.terminated else STEP
        self._age[start : end + 1] = np.arange(end + 1 - start)
        self.ring.live[start:end] = True
        self.ring.written[0] = end + 1
        self._empty = False
        slots = np.arange(start, end)
        self.sampler.changed(slots)
        self.inspect(slots)
        return slots

    def inspect(self, slots: Array) -> None:
        """A subclass's look at steps that have just been stored."""

    def keep_on(self, link: "Link", room: int) -> bool:
        from rltrain.kernels.resident import Resident

        leaves = enumerate(self._obs[: len(self._blank.leaves)])
        large = {i: x for i, x in leaves if x[0].nbytes >= LEAST_BYTES_FOR_DEVICE and i not in self._on_host}
        if sum(column.nbytes for column in large.values()) <= room:
            for i, column in large.items():
                self._sources[i] = resident = Resident(column, link)
                self._residents.append(resident)
                resident.send(np.arange(self.ring.filled))
        return bool(self._residents)

    def keep_costs(self, limits: int) -> None:
        self._charges = Charges(self._reward, limits)
        self.ring.columns["cost"] = self._charges.costs
        self._net = self._charges.net

    def reprice(self, weights: Array) -> None:
        assert self._charges is not None
        self._charges.reprice(weights, self.ring.filled)

    def cut_episode(self, lane: int) -> None:
        self._starting[lane] = True

    def __len__(self) -> int:
        return len(self.ring)

    @property
    def ready(self) -> bool:
        return not self._empty

    def sample(self, clock: Clock) -> Batch[Array] | Sequences[Array]:
        return self.draw(self.sampling.batch_size, self.beta(clock))

    def draw(self, count: int, beta: float = 0.0) -> Batch[Array] | Sequences[Array]:
        slots, weight = self.sampler.draw(count, beta)
        return self._assemble(slots, weight, self._reader(slots))

    def at(self, slots: Array) -> Batch[Array] | Sequences[Array]:
        """The sample that has these slots as its anchors, just as they were stored."""
        batch = self._assemble(slots, np.ones(len(slots), np.float32), self)
        self._sampled.clear()
        return batch

    def beta(self, clock: Clock) -> float:
        return 0.0

    def report(self, errors: Array, samples_ago: int = 0) -> None:
        """Each step of a sequence gets the sequence's error. Errors that arrive after an `add` are dropped."""
        if samples_ago < len(self._sampled):
            slots, valid = self._sampled[-1 - samples_ago]
            if valid is not None:
                slots = slots[valid]
                errors = np.broadcast_to(errors, valid.shape)[valid]
            self.sampler.update(slots, errors)

    def example(self) -> Batch[Array] | Sequences[Array]:
        batch = self.at(np.zeros(self.sampling.batch_size, np.int64))
        return batch._replace(valid=np.ones_like(batch.valid)) if isinstance(batch, Sequences) else batch

    def check_pacing(self, warmup_steps: int, update_every: int, updates_per_round: int) -> None:
        if warmup_steps > self.capacity:
            raise UsageError(
                f"trainer.warmup_steps ({warmup_steps}) is larger than buffer.capacity ({self.capacity}), so some "
                "steps would be lost before the first update. Lower the first or raise the second."
            )

    def state_dict(self) -> State:
        return {"ring": self.ring.state_dict(), "sampler": self.sampler.state_dict(), "starting": self._starting}

    def load_state_dict(self, state: State) -> None:
        self.ring.load_state_dict(state["ring"])
        self.sampler.load_state_dict(state["sampler"])
        fill(self._starting, state["starting"])
        self._sampled.clear()
        self._empty = not self.ring.filled
        for resident in self._residents:
            resident.send(np.arange(self.ring.filled))

    def _store(self, slots: Array, obs: Observation[Array]) -> None:
        index = _index(slots)
        if self._is_one_array:
            self._obs[0][index] = obs.leaves[0]
        else:
            for column, part in zip(self._obs, self._stored_parts(obs), strict=True):
                column[index] = part
        for resident in self._residents:
            resident.send(slots)

    def _reader(self, anchors: Array) -> Reader:
        return self

    def _assemble(self, slots: Array, weight: Array, read: Reader) -> Batch[Array] | Sequences[Array]:
        if self.sampling.sequence_length is not None:
            return self._sequences(slots, weight, read, self.sampling.sequence_length)
        self._sampled.append((slots, None))
        reward, discount, following = read.windows(slots)
        obs, next_obs = read.observations(slots), read.observations(following)
        return Batch(obs, self._action.take(slots, 0), reward, discount, next_obs, weight)

    def _sequences(self, anchors: Array, weight: Array, read: Reader, length: int) -> Sequences[Array]:
        """Episodes are tiled with sequences, and each anchor picks its tile. A long tile is picked more often and
        the agent averages over it, so every step counts the same."""
        burn_in = self.sampling.burn_in
        ring = self.ring
        rows, restart, valid = _tiles(anchors, ring.lanes, ring.live, self._age, burn_in, length, self.sampling.n_step)
        steps = rows[burn_in : burn_in + length]
        self._sampled.append((steps, valid))
        reward, discount, following = (part.reshape(steps.shape) for part in read.windows(steps.ravel()))
        lengths = (following - steps) % ring.size // ring.lanes
        next_row = burn_in + np.arange(length)[:, None] + lengths
        return Sequences(
            obs=read.observations(rows),
            restart=restart,
            action=self._action[steps],
            reward=reward,
            discount=discount,
            next_row=next_row,
            valid=valid,
            weight=weight,
        )

    def windows(self, slots: Array) -> tuple[Array, Array, Array]:
        """Numba takes far longer to hand a new array back than to fill one."""
        count = len(slots)
        found = np.empty(count, FLOAT), np.empty(count, FLOAT), np.empty(count, SLOT)
        gamma = float(self.sampling.gamma)
        n_step_windows(slots, self.ring.lanes, self._kind, self._net, self.sampling.n_step, gamma, *found)
        return found

    def observations(self, slots: Array) -> Observation[Array]:
        if self._is_one_array:
            return Observation((self._sources[0].take(slots, 0),))
        if self.frames == 1:
            return self._blank.with_parts([column.take(slots, 0) for column in self._sources])
        # An episode's first frame stands in for those before it.
        back = np.minimum(np.arange(self.frames - 1, -1, -1), self._age[slots][..., None])
        stacks = (slots[..., None] - back * self.ring.lanes) % self.ring.size
        leaves = len(self._blank.leaves)
        parts = [column.take(stacks if i < leaves else slots, 0) for i, column in enumerate(self._sources)]
        return self._blank.with_parts(parts)

    def _stored_parts(self, obs: Observation[Array]) -> tuple[Array, ...]:
        return (obs if self.frames == 1 else obs._replace(leaves=tuple(leaf[:, -1] for leaf in obs.leaves))).parts()


class PrioritizedReplay(UniformReplay):
    def __init__(
        self,
        *,
        obs: Observation[Array],
        action: Array,
        frames: int,
        sampling: Sampling,
        seed: np.random.SeedSequence,
        capacity: Capacity,
        alpha: Fraction,
        beta: Fraction | Schedule,
        epsilon: NonNegative,
        normalize: Literal["batch", "buffer"],
    ) -> None:
        super().__init__(obs=obs, action=action, frames=frames, sampling=sampling, seed=seed, capacity=capacity)
        self._beta = as_schedule(beta, "buffer.beta", at_most=1)
        self.sampler = PrioritizedSampler(self.ring, self.sampler.rng, float(alpha), epsilon, normalize)

    def beta(self, clock: Clock) -> float:
        return self._beta(clock)

    def scheduled(self, clock: Clock) -> dict[str, float]:
        return {"beta": self.beta(clock)}


def _index(slots: Array) -> Array | slice:
    """NumPy writes to a slice several times as fast as to a list of one row."""
    if len(slots) != 1:
        return slots
    slot = slots.item()
    return slice(slot, slot + 1)


@jit
def _advance(
    written: Array,
    live: Array,
    kind: Array,
    age: Array,
    starting: Array,
    stepped: Array,
    terminated: Array,
    ended: Array,
    frames: int,
    slots: Array,
    following: Array,
    changed: Array,
) -> int:
    """Book a step in the `stepped` lanes. It fills in the steps' slots, their next observations' slots, and all that
    changed, and gives the number of those."""
    lanes = len(written)
    size = len(live)
    count = 0
    for i, lane in enumerate(stepped):
        for new_row in range(0 if starting[lane] else 1, 2):  # Row 0 is an episode's first observation.
            slot = (written[lane] * lanes + lane) % size
            kind[slot] = NO_STEP
            age[slot] = age[(slot - lanes) % size] + 1 if new_row else 0
            written[lane] += 1
            # The row whose oldest stacked frame this one overwrites can no longer be sampled.
            for stale in (slot, (slot + (frames - 1) * lanes) % size):
                if live[stale]:
                    live[stale] = False
                    changed[count] = stale
                    count += 1
        following[i] = ((written[lane] - 1) * lanes + lane) % size
        slots[i] = slot = (following[i] - lanes) % size
        kind[slot] = TERMINAL if terminated[i] else STEP
        live[slot] = True
        changed[count] = slot
        count += 1
        starting[lane] = ended[i]
    return count


@jit
def _tiles(
    anchors: Array, lanes: int, live: Array, age: Array, burn_in: int, length: int, n_step: int
) -> tuple[Array, Array, Array]:
    """The slots of each anchor's sequence, where its state restarts, and which of its `length` steps are real."""
    size = len(live)
    total = burn_in + length + n_step
    rows = np.empty((total, len(anchors)), np.int64)
    restart = np.zeros((total, len(anchors)), np.bool_)
    valid = np.zeros((length, len(anchors)), np.bool_)
    for i, start in enumerate(anchors):
        while age[start] % length and live[(start - lanes) % size]:
            start = (start - lanes) % size
        slot = start
        for t in range(burn_in, total):
            rows[t, i] = slot
            if live[slot]:
                if t < burn_in + length and (t == burn_in or age[slot] % length):
                    valid[t - burn_in, i] = t == burn_in or valid[t - burn_in - 1, i]
                slot = (slot + lanes) % size
        slot = start
        for t in range(burn_in, -1, -1):
            rows[t, i] = slot
            if t > 0 and live[(slot - lanes) % size]:
                slot = (slot - lanes) % size
            else:
                restart[t, i] = True
    return rows, restart, valid
