"""The outputs for an action that picks an element of a set: the same few for each element."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rltrain.networks.layers import LevelEmbedding, apply


class Picks(NamedTuple):
    """Where the elements' outputs are among a network's."""

    start: int = 0
    width: int = 1  # For each element.
    centred: bool = False  # They average 0 over the elements, as dueling advantages do.


class PickHead(nn.Module):
    def __init__(
        self,
        picks: Picks,
        code: int,
        context: int,
        linear: Callable[[int, int], nn.Linear],
        levels: tuple[int, int] | None,
    ) -> None:
        super().__init__()
        self.picks = picks
        self.own = nn.Linear(code, code, bias=False)
        self.shared = nn.Linear(context, code)
        self.embedding = LevelEmbedding(code, *levels) if levels else None
        self.output = linear(code, picks.width)

    def forward(
        self,
        others: Tensor | None,
        x: Tensor,
        codes: Tensor,
        exists: Tensor,
        noise: Tensor | None,
        levels: Tensor | None,
    ) -> Tensor:
        """`others` are the network's other outputs, and `x` what it made those from. Padding's outputs are 0."""
        hidden = (self.own(codes) + self.shared(x)[:, None]).relu()
        per_row = noise is not None and noise.dim() == 2  # A row's noise serves all its elements.
        start = self.picks.start
        if self.embedding is not None:
            each = None if levels is None else levels[:, None].expand(-1, codes.shape[1], -1).flatten(0, 1)
            hidden = self.embedding(hidden.flatten(0, 1), each).unflatten(0, codes.shape[:2]).flatten(1, 2)
            start *= self.embedding.count if levels is None else levels.shape[1]
        outputs = apply(self.output, hidden, noise[:, None] if noise is not None and per_row else noise)
        outputs = outputs.reshape(codes.shape[0], codes.shape[1], -1)
        if self.picks.centred:
            outputs = outputs - (outputs * exists).sum(1, keepdim=True) / exists.sum(1, keepdim=True).clamp(min=1.0)
        outputs = (outputs * exists).flatten(1)
        parts = [outputs] if others is None else [others[:, :start], outputs, others[:, start:]]
        return torch.cat([part for part in parts if part is outputs or part.shape[1]], 1)
