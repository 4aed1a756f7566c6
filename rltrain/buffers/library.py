"""A replay buffer for data of any form, for use outside the trainer."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt

from rltrain.archives import Archive, ArchiveWriter, read_state, write_state
from rltrain.buffers.forms import Form
from rltrain.buffers.ring import Ring, row_bytes
from rltrain.buffers.samplers import PrioritizedSampler, UniformSampler
from rltrain.system.ram import require_ram
from rltrain.types import Array, State

KIND = "replay_buffer"


@dataclass(frozen=True)
class Spec:
    """The shape and dtype of one field of an item."""

    shape: tuple[int, ...] = ()
    dtype: npt.DTypeLike = np.float32


class Sample(NamedTuple):
    data: Any  # Nested like the spec; each array is [batch, ...], or [batch, steps, ...].
    keys: Array  # Names the first item of each sample, for `update_priorities`.
    weights: Array  # Importance weights; all 1 in a uniform buffer.


class NotEnoughData(ValueError):
    """The buffer holds too little for what was asked."""


class ReplayBuffer:
    """Holds the latest `capacity // lanes` items of each lane. With an `alpha` it is prioritized.

    `spec` is a `Spec`, or dicts, tuples and lists of them.
    """

    def __init__(
        self,
        spec: Any,
        capacity: int,
        *,
        lanes: int = 1,
        seed: int | None = None,
        alpha: float | None = None,
        epsilon: float = 1e-6,
        normalize: Literal["batch", "buffer"] = "batch",
    ) -> None:
        if not 1 <= lanes <= capacity:
            raise ValueError(f"lanes ({lanes}) must be at least 1 and at most capacity ({capacity}).")
        if not epsilon >= 0 or normalize not in ("batch", "buffer"):
            raise ValueError('epsilon must not be negative, and normalize must be "batch" or "buffer".')
        self.spec = spec
        self.lanes = lanes
        self.capacity = int(capacity) // lanes * lanes
        self._form = Form(spec)
        self._fields = self._form.leaves
        for name, field in self._fields.items():
            if not isinstance(field, Spec) or np.dtype(field.dtype).kind not in "biuf":
                raise TypeError(f"{name} must be a Spec with a boolean, integer or float dtype, not {field!r}.")
        layout: dict[str, Any] = {f"field{i}": (tuple(f.shape), f.dtype) for i, f in enumerate(self._fields.values())}
        layout["episode"] = ((), np.int64)  # How many episodes the lane had ended before this item.
        require_ram(row_bytes(layout) + PrioritizedSampler.BYTES_PER_SLOT, self.capacity, "capacity")
        self._ring = Ring(layout, self.capacity // lanes, lanes)
        *self._columns, self._episode = self._ring.columns.values()
        self._episodes = np.zeros(lanes, np.int64)
        rng = np.random.default_rng(seed)
        self._sampler = UniformSampler(self._ring, rng)
        if alpha is not None:
            self._sampler = PrioritizedSampler(self._ring, rng, _fraction("alpha", alpha), epsilon, normalize)

    def __len__(self) -> int:
        return len(self._ring)

    @property
    def alpha(self) -> float | None:
        return getattr(self._sampler, "alpha", None)

    @alpha.setter
    def alpha(self, alpha: float) -> None:
        self._prioritized().set_alpha(_fraction("alpha", alpha))

    def add(self, items: Any, *, ends: npt.ArrayLike = False, priority: npt.ArrayLike | None = None) -> Array:
        """Copy in one item per lane, each field as [lanes, ...], and give their keys.

        `ends` marks the last item of an episode. Without a `priority`, an item gets the highest so far.
        """
        values = [self._checked(name, value) for name, value in self._form.take_apart(items).items()]
        ended = np.broadcast_to(np.asarray(ends, bool), self.lanes)
        priorities = None if priority is None else self._priorities(priority, (self.lanes,))
        ring = self._ring
        keys = ring.written * self.lanes + np.arange(self.lanes)
        slots = keys % ring.size
        for column, value in zip(self._columns, values, strict=True):
            column[slots] = value
        self._episode[slots] = self._episodes
        ring.live[slots] = True
        self._episodes += ended
        ring.written += 1
        if priorities is None:
            self._sampler.changed(slots)
        else:
            self._sampler.update(slots, priorities)
        return keys

    def sample(self, batch_size: int, *, steps: int | None = None, beta: float = 1.0, replace: bool = True) -> Sample:
        """Single items, or runs of `steps` consecutive items from one lane and one episode.

        With `replace=False`, no two samples start at the same item.
        """
        _require_positive(batch_size=batch_size, steps=1 if steps is None else steps)
        _fraction("beta", beta)
        slots = self._draw(batch_size, steps or 1, replace)
        weights = np.ones(batch_size, np.float32)
        if isinstance(self._sampler, PrioritizedSampler):
            weights = self._sampler.weights(self._sampler.tree.masses(slots), beta)
        return Sample(self._read(slots, steps), self._ring.keys(slots), weights)

    def update_priorities(self, keys: npt.ArrayLike, priorities: npt.ArrayLike) -> None:
        """Keys of items that have since been overwritten or cleared are skipped."""
        keys = np.asarray(keys, np.int64)
        values = self._priorities(priorities, keys.shape)
        slots = keys % self._ring.size
        held = self._ring.holds(keys) & self._ring.live[slots]
        self._sampler.update(slots[held], values[held])

    def gather_all(self) -> Any:
        """Everything, oldest first, each field as [lanes, items per lane, ...]."""
        return self._read(self._ordered().reshape(-1, self.lanes).T, None)

    def iterate(self, batch_size: int, *, steps: int | None = None, drop_remainder: bool = False) -> Iterator[Any]:
        """One pass, oldest first, over the items or over every run of `steps`. Do not add during it."""
        _require_positive(batch_size=batch_size, steps=1 if steps is None else steps)
        slots = self._starts(steps or 1)
        end = len(slots) - len(slots) % batch_size if drop_remainder else len(slots)
        return (self._read(slots[start : start + batch_size], steps) for start in range(0, end, batch_size))

    def clear(self) -> None:
        slots = self._ordered()
        self._ring.live[slots] = False
        self._sampler.changed(slots)
        if isinstance(self._sampler, PrioritizedSampler):
            self._sampler.highest = 1.0

    def save(self, path: str | PathLike[str]) -> None:
        """Write a directory, which replaces an earlier save there only once it is whole."""
        path = Path(path).absolute()
        if path.exists() and not (path.is_dir() and not any(path.iterdir())) and not _is_saved_buffer(path):
            raise FileExistsError(f"{path} exists and is not a saved buffer. Choose another path.")
        path.parent.mkdir(parents=True, exist_ok=True)
        sampler = self._sampler
        settings = {"capacity": self.capacity, "lanes": self.lanes}
        options = {name: getattr(sampler, name) for name in ("alpha", "epsilon", "normalize") if hasattr(sampler, name)}
        fields = [[list(field.shape), np.dtype(field.dtype).name] for field in self._fields.values()]
        form = {"nest": self._form.put_together(range(len(fields))), "fields": fields}
        with ArchiveWriter(path) as writer:
            write_state(writer, "settings", {"form": form, "arguments": settings | options})
            write_state(writer, "buffer", self.state_dict())
            writer.commit({"kind": KIND})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "ReplayBuffer":
        """The buffer as it was saved, which will draw the same samples. Named tuples come back as plain ones."""
        archive = Archive(Path(path))
        settings = read_state(archive, "settings")
        fields = (Spec(tuple(shape), np.dtype(dtype)) for shape, dtype in settings["form"]["fields"])
        buffer = cls(Form(settings["form"]["nest"]).put_together(fields), **settings["arguments"])
        buffer.load_state_dict(read_state(archive, "buffer", lazy=True))
        return buffer

    def state_dict(self) -> State:
        """Its arrays are views, valid until the buffer next changes."""
        return {
            "ring": self._ring.state_dict(),
            "sampler": self._sampler.state_dict(),
            "episodes": self._episodes.tolist(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._ring.load_state_dict(state["ring"])
        self._sampler.load_state_dict(state["sampler"])
        self._episodes[:] = state["episodes"]

    def _draw(self, count: int, steps: int, replace: bool) -> Array:
        """Redraw the unusable; if that is slow to succeed, list every usable start and choose among those."""
        ring = self._ring
        sampler = self._sampler
        found = np.empty(0, np.int64)
        if ring.filled and ring.live[(ring.written[0] - 1) * self.lanes % ring.size]:
            for _ in range(4):
                slots = sampler.draw_independently(2 * count)
                found = np.concatenate([found, slots[self._can_start(slots, steps)]])
                if not replace:
                    found = found[np.sort(np.unique(found, return_index=True)[1])]
                if len(found) >= count:
                    return found[:count]
        starts = self._starts(steps)
        needed = 1 if replace else count
        if len(starts) < needed:
            what = "items" if steps == 1 else f"runs of {steps} consecutive items"
            raise NotEnoughData(f"The buffer holds {len(starts)} {what}, and this sample needs {needed}. Add more.")
        starts = starts if replace else np.setdiff1d(starts, found)
        masses = sampler.tree.masses(starts) if isinstance(sampler, PrioritizedSampler) else np.ones(len(starts))
        return np.concatenate([found, sampler.rng.choice(starts, count - len(found), replace, masses / masses.sum())])

    def _can_start(self, slots: Array, steps: int) -> Array:
        last = self._ring.keys(slots) + (steps - 1) * self.lanes
        return self._ring.holds(last) & (self._episode[last % self._ring.size] == self._episode[slots])

    def _starts(self, steps: int) -> Array:
        slots = self._ordered()
        return slots[self._can_start(slots, steps)]

    def _ordered(self) -> Array:
        end = int(self._ring.written[0]) * self.lanes
        return np.arange(end - len(self), end) % self._ring.size

    def _read(self, slots: Array, steps: int | None) -> Any:
        if steps is not None:
            slots = (slots[:, None] + np.arange(steps) * self.lanes) % self._ring.size
        return self._form.put_together(column[slots] for column in self._columns)

    def _checked(self, name: str, value: npt.ArrayLike) -> Array:
        field = self._fields[name]
        array = np.asarray(value)
        if array.shape != (self.lanes, *field.shape):
            raise ValueError(f"{name} has shape {array.shape}, but needs {(self.lanes, *field.shape)}: lanes first.")
        if array.dtype.kind not in "biuf" or (
            np.dtype(field.dtype).kind != "f" and not np.array_equal(array, np.nan_to_num(array).astype(field.dtype))
        ):
            raise ValueError(f"{name} has values that {np.dtype(field.dtype)} cannot hold.")
        return array

    def _priorities(self, priorities: npt.ArrayLike, shape: tuple[int, ...]) -> Array:
        self._prioritized()
        values = np.broadcast_to(np.asarray(priorities, np.float64), shape)
        if not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError("Priorities must be finite and not negative. Pass the absolute errors.")
        return values

    def _prioritized(self) -> PrioritizedSampler:
        if not isinstance(self._sampler, PrioritizedSampler):
            raise ValueError("This buffer is uniform. Give ReplayBuffer an alpha to use priorities.")
        return self._sampler


def _is_saved_buffer(path: Path) -> bool:
    try:
        return Archive(path).manifest["kind"] == KIND
    except ValueError:
        return False


def _fraction(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value}.")
    return float(value)


def _require_positive(**counts: int) -> None:
    for name, count in counts.items():
        if count < 1:
            raise ValueError(f"{name} must be at least 1, not {count}.")
