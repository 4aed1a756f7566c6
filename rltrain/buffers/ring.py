"""Preallocated columns with one lane per env. Their pages are touched only as rows are written."""

from collections.abc import Mapping

import numpy as np
import numpy.typing as npt

from rltrain.types import Array, State, fill

Layout = Mapping[str, tuple[tuple[int, ...], npt.DTypeLike]]


def row_bytes(layout: Layout) -> int:
    return sum(int(np.prod(shape)) * np.dtype(dtype).itemsize for shape, dtype in layout.values())


class Ring:
    """Row r of a lane has the key `r * lanes + lane`, which is never reused, and lies in slot `key % size`.

    So a lane's next row is `lanes` slots further on, and the slots in use are the first `filled`.
    """

    def __init__(self, layout: Layout, rows: int, lanes: int) -> None:
        self.rows = rows
        self.lanes = lanes
        self.size = rows * lanes
        self.columns = {name: np.zeros((self.size, *shape), dtype) for name, (shape, dtype) in layout.items()}
        self.live = np.zeros(self.size, bool)  # Whether a sample may start at the slot.
        self.written = np.zeros(lanes, np.int64)  # The rows that each lane has ever had.

    @property
    def filled(self) -> int:
        return min(max(self.written.tolist()), self.rows) * self.lanes

    def __len__(self) -> int:
        return int(np.count_nonzero(self.live[: self.filled]))

    def keys(self, slots: Array) -> Array:
        """The keys of the rows now in `slots`."""
        row, lane = np.divmod(slots, self.lanes)
        return slots + (self.written[lane] - 1 - row) // self.rows * self.size

    def holds(self, keys: Array) -> Array:
        """Which of `keys` have been written and not yet overwritten."""
        row, lane = np.divmod(keys, self.lanes)
        return (row >= np.maximum(self.written[lane] - self.rows, 0)) & (row < self.written[lane])

    def state_dict(self) -> State:
        columns = {name: column[: self.filled] for name, column in self.columns.items()}
        return {"written": self.written, "live": self.live[: self.filled], **columns}

    def load_state_dict(self, state: State) -> None:
        self.live[: self.filled] = False
        for name, array in {"written": self.written, "live": self.live, **self.columns}.items():
            fill(array, state[name])
