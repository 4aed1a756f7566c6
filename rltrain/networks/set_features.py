"""The inputs of a set's elements. Each column has one mean and one deviation, which all elements share."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rltrain.spaces.sets import SetLeaf


class Elements(NamedTuple):
    """The shape of a set's features. Each row begins with 1 for an element, and is all 0 for padding."""

    room: int
    width: int


class Picked(Elements):
    """An action picks one of them."""


class Edges(Elements):
    """Those between the elements of the set before it. After its 1, a row has the numbers of its two nodes."""


class SetFeatures(nn.Module):
    def __init__(self, leaf: SetLeaf, first_statistic: int) -> None:
        super().__init__()
        self.first = leaf.first
        self.numbers = [leaf.first + column for column in leaf.numbers]
        self.statistics = slice(first_statistic, first_statistic + len(self.numbers))
        self._spans = _runs(self.numbers)
        self._categories = [leaf.first + column for column in leaf.categories]
        self.values = nn.Buffer(
            torch.tensor([x for span in leaf.categories.values() for x in span]).float(), persistent=False
        )
        self._sizes = [len(span) for span in leaf.categories.values()]
        kind = Edges if leaf.form == "edges" else Elements if leaf.choice is None else Picked
        self.shape = kind(leaf.room, leaf.first + len(self.numbers) + len(self.values))

    def numbers_in(self, rows: Tensor) -> Tensor:
        return torch.cat([rows[..., span] for span in self._spans], -1).float()

    def forward(self, rows: Tensor, numbers: Tensor | None) -> Tensor:
        """`numbers` are those of `rows`, as they are to be learned from."""
        parts = [] if numbers is None else [numbers]
        for column, values in zip(self._categories, self.values.split(self._sizes) if self._sizes else (), strict=True):
            parts.append((rows[..., column, None].float() == values).float())
        head = rows[..., : self.first].float()
        return torch.cat([head, *(head[..., :1] * part for part in parts)], -1)


def _runs(columns: list[int]) -> list[slice]:
    starts = [column for column in columns if column - 1 not in columns]
    ends = [column + 1 for column in columns if column + 1 not in columns]
    return list(map(slice, starts, ends))
