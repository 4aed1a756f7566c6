"""A replay buffer's images, kept on the device too, so that a batch travels as row numbers alone."""

from dataclasses import dataclass
from typing import Any

import optree
import torch

from rltrain.kernels.arrays import to_tensor
from rltrain.kernels.link import MOST_BYTES, Link
from rltrain.types import Array


class Resident:
    """The host's `column` stays the original, which snapshots are made from."""

    def __init__(self, column: Array, link: Link) -> None:
        self.column = column
        self.table = torch.zeros(column.shape, dtype=to_tensor(column[:0]).dtype, device=link.device)
        self._link = link

    def send(self, slots: Array) -> None:
        """These rows have changed. They travel with the next call of a kernel."""
        count = max(MOST_BYTES // self.column[0].nbytes, 1)
        for start in range(0, len(slots), count):
            some = slots[start : start + count]
            inputs = [to_tensor(some), to_tensor(self.column[some])]
            self._link.queue(lambda index, rows, _: self.table.index_copy_(0, index, rows), inputs)

    def take(self, slots: Array, axis: int) -> "Rows":
        """It stands in for an array's `take` along axis 0."""
        return Rows(slots, self)


@dataclass
class Rows:
    """In place of an array among a kernel's arguments. The kernel gets the row numbers, and looks the rows up."""

    slots: Any
    source: Resident


TREES = "rltrain"  # In this namespace of optree, a `Rows` is a node whose one leaf is its row numbers.
_register: Any = optree.register_pytree_node  # Its annotations allow only collections.
_register(Rows, lambda rows: ((rows.slots,), rows.source), lambda source, x: Rows(x[0], source), namespace=TREES)


def on_device(tree: Any) -> Any:
    """With tensors in place of any `Rows`."""
    return optree.tree_map(lambda leaf: leaf.source.table[leaf.slots] if isinstance(leaf, Rows) else leaf, tree)


def on_host(tree: Any) -> Any:
    """With arrays in place of any `Rows`."""
    return optree.tree_map(lambda leaf: leaf.source.column[leaf.slots] if isinstance(leaf, Rows) else leaf, tree)
