"""The one place where observations become network inputs."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from rltrain.spaces import Leaf, Spaces
from rltrain.types import Array

Features = tuple[Tensor, ...]
"""Each image as [B, channels, height, width], then one [B, size] vector of everything else, if there is any."""

Channels = Literal["auto", "first", "last"]
SMALLEST_IMAGE_SIDE = 5
NORMALIZED_LIMIT = 10.0


class Featurizer(nn.Module):
    """Scales bytes, puts channels first, one-hot encodes categories and, if asked, normalizes numbers."""

    def __init__(self, spaces: Spaces, *, images: bool, channels: Channels, normalize: bool) -> None:
        super().__init__()
        self.leaves = spaces.leaves
        layouts = {i: _layout(leaf, spaces.frames, channels) for i, leaf in enumerate(self.leaves) if images}
        self.images = {i: layout for i, layout in layouts.items() if layout}
        self.categories = [i for i, leaf in enumerate(self.leaves) if leaf.sizes]
        self.numbers = [i for i in range(len(self.leaves)) if i not in self.images and i not in self.categories]
        self.number_count = sum(math.prod(self.leaves[i].shape) for i in self.numbers)

        # Column j of the one-hot code is 1 where element `source[j]` equals `category[j]`.
        elements = [p for i in self.categories for p in zip(self.leaves[i].starts, self.leaves[i].sizes, strict=True)]
        columns = [(j, start + k) for j, (start, size) in enumerate(elements) for k in range(size)]
        if columns:
            self.source = nn.Buffer(torch.tensor([j for j, _ in columns]), persistent=False)
            self.category = nn.Buffer(torch.tensor([value for _, value in columns]), persistent=False)
        self.normalize = normalize and self.number_count > 0
        if self.normalize:
            self.mean = nn.Buffer(torch.zeros(self.number_count))
            self.std = nn.Buffer(torch.ones(self.number_count))
        size = self.number_count + len(columns)
        self.shapes = [shape for shape, _ in self.images.values()] + ([(size,)] if size else [])

    def forward(self, leaves: tuple[Tensor, ...]) -> Features:
        images = []
        for i, (shape, channels_last) in self.images.items():
            image = leaves[i].movedim(-1, -3) if channels_last else leaves[i]
            images.append(self._scaled(image, i).reshape(-1, *shape))
        vector = []
        if self.numbers:
            numbers = _join([self._scaled(leaves[i], i) for i in self.numbers])
            if self.normalize:
                numbers = ((numbers - self.mean) / self.std).clamp(-NORMALIZED_LIMIT, NORMALIZED_LIMIT)
            vector.append(numbers)
        if self.categories:
            elements = _join([leaves[i].long() for i in self.categories])
            vector.append((elements.index_select(1, self.source) == self.category).float())
        return (*images, _join(vector)) if vector else tuple(images)

    def raw_numbers(self, leaves: tuple[Array, ...]) -> Array:
        """What `forward` normalizes, as [B, count], for the running statistics."""
        return np.concatenate([leaves[i].reshape(len(leaves[i]), -1) * self.leaves[i].scale for i in self.numbers], 1)

    def _scaled(self, x: Tensor, index: int) -> Tensor:
        scale = self.leaves[index].scale
        return x.float() if scale == 1 else x.float() * scale


def _join(parts: list[Tensor]) -> Tensor:
    rows = [part if part.dim() == 2 else part.reshape(part.shape[0], -1) for part in parts]
    return rows[0] if len(rows) == 1 else torch.cat(rows, 1)


def _layout(leaf: Leaf, frames: int, channels: Channels) -> tuple[tuple[int, ...], bool] | None:
    """For an image, its channel-first shape and whether it arrives channel-last. Stacked frames become channels."""
    frame = leaf.shape[1:] if frames > 1 else leaf.shape
    if leaf.sizes or len(frame) < 2 or len(leaf.shape) > 4 or (len(frame) == 2 and leaf.dtype not in ("uint8", "bool")):
        return None
    last = len(frame) > 2 and (channels == "last" or (channels == "auto" and _looks_channel_last(*frame[-3:])))
    sides = frame[-3:-1] if last else frame[-2:]
    if min(sides) < SMALLEST_IMAGE_SIDE:
        return None
    return (math.prod(leaf.shape) // math.prod(sides), *sides), last


def _looks_channel_last(first: int, middle: int, last: int) -> bool:
    """Two equal neighbours are the sides of a square image. Failing that, the channels are the shorter end."""
    return first == middle or (middle != last and last <= first)
