"""The one place where observations become network inputs."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from rltrain.networks.set_features import SetFeatures
from rltrain.spaces import Channels, Spaces, image_layout
from rltrain.spaces.observations import OVERVIEW
from rltrain.types import Array

Features = tuple[Tensor, ...]
"""Each image as [B, channels, height, width], then one [B, size] vector of all other numbers and categories, if there
are any, and then each set as [B, room, size]. The vector ends with the size of each set."""

Normalize = bool | Literal["auto"]
NORMALIZED_LIMIT = 10.0
SIZE_UNIT = 3.0  # Of the logarithm of a set's size.


class Featurizer(nn.Module):
    """Scales bytes, puts channels first, one-hot encodes categories and, if asked, normalizes numbers."""

    def __init__(self, spaces: Spaces, *, images: bool, channels: Channels, normalize: Normalize) -> None:
        super().__init__()
        self.leaves = spaces.leaves
        layouts = {i: image_layout(leaf, spaces.frames, channels) for i, leaf in enumerate(self.leaves) if images}
        self.images = {i: layout for i, layout in layouts.items() if layout}
        self.categories = [i for i, leaf in enumerate(self.leaves) if leaf.sizes]
        self.overview_size = self.leaves[-1].shape[0] if self.leaves[-1].path == (OVERVIEW,) else 0
        own = range(len(self.leaves) - 1 if self.overview_size else len(self.leaves))
        self.numbers = [i for i in own if i not in (*self.images, *self.categories, *spaces.sets)]
        self._bounds = len(spaces.observed) if spaces.bounds_source and spaces.frames > 1 else None  # Only the newest.
        self.number_count = sum(math.prod(self.leaves[i].shape[i == self._bounds :]) for i in self.numbers)

        # Column j of the one-hot code is 1 where element `source[j]` equals `category[j]`.
        elements = [p for i in self.categories for p in zip(self.leaves[i].starts, self.leaves[i].sizes, strict=True)]
        columns = [(j, start + k) for j, (start, size) in enumerate(elements) for k in range(size)]
        if columns:
            self.source = nn.Buffer(torch.tensor([j for j, _ in columns]), persistent=False)
            self.category = nn.Buffer(torch.tensor([value for _, value in columns]), persistent=False)
        # The statistics have a column for each number, and with `auto` one for each channel of an image in units.
        self.column_count = self.number_count if normalize else 0
        self.image_columns: dict[int, slice] = {}
        for i, (shape, _) in self.images.items():
            if normalize == "auto" and self.leaves[i].dtype not in ("uint8", "bool"):
                self.image_columns[i] = slice(self.column_count, self.column_count + shape[0])
                self.column_count += shape[0]
        self._set_places = list(spaces.sets)
        self.sets = nn.ModuleList()
        for leaf in spaces.sets.values():
            self.sets.append(SetFeatures(leaf, self.column_count))
            self.column_count += len(leaf.numbers) if normalize else 0
        self.column_count += self.overview_size if normalize else 0
        self.normalize = self.column_count > 0
        if self.normalize:
            self.mean = nn.Buffer(torch.zeros(self.column_count))
            self.std = nn.Buffer(torch.ones(self.column_count))
        size = self.number_count + len(columns) + len(self.sets)
        self.shapes = [shape for shape, _ in self.images.values()] + ([(size,)] if size else [])
        self.shapes += [own.shape for _, own in self._each_set()]

    def forward(self, leaves: tuple[Tensor, ...]) -> Features:
        images = []
        for i, (shape, channels_last) in self.images.items():
            image = leaves[i].movedim(-1, -3) if channels_last else leaves[i]
            image = self._scaled(image, i).reshape(-1, *shape)
            if columns := self.image_columns.get(i):
                image = _standardize(image, self.mean[columns, None, None], self.std[columns, None, None])
            images.append(image)
        vector = []
        if self.numbers:
            numbers = _join([self._scaled(leaves[i], i) for i in self.numbers])
            if self.normalize:
                numbers = _standardize(numbers, self.mean[: self.number_count], self.std[: self.number_count])
            vector.append(numbers)
        if self.categories:
            elements = _join([leaves[i].long() for i in self.categories])
            vector.append((elements.index_select(1, self.source) == self.category).float())
        sets = []
        for i, own in self._each_set():
            values = own.numbers_in(leaves[i]) if own.numbers else None
            if values is not None and self.normalize:
                values = _standardize(values, self.mean[own.statistics], self.std[own.statistics])
            sets.append(own(leaves[i], values))
            vector.append((1 + sets[-1][..., :1].sum(1)).log() / SIZE_UNIT)
        return (*images, _join(vector), *sets) if vector else tuple(images)

    def overview(self, leaves: tuple[Tensor, ...]) -> Tensor | None:
        """What a central critic sees besides the features. `forward` does not need that leaf."""
        if not self.overview_size:
            return None
        columns = slice(-self.overview_size, None)
        return _standardize(leaves[-1], self.mean[columns], self.std[columns]) if self.normalize else leaves[-1]

    def raw_columns(self, leaves: tuple[Array, ...]) -> Iterator[tuple[Array, int]]:
        """What `forward` normalizes, as blocks of rows, each with its first column in the statistics."""
        if self.numbers:
            blocks = [self._scaled_rows(leaves[i], i) for i in self.numbers]
            yield blocks[0] if len(blocks) == 1 else np.concatenate(blocks, 1), 0
        for i, own in self._each_set():
            if own.numbers and len(elements := leaves[i][leaves[i][..., 0] > 0]):
                yield elements[:, own.numbers], own.statistics.start
        if self.overview_size:
            yield leaves[-1], self.column_count - self.overview_size
        for i, columns in self.image_columns.items():
            shape, channels_last = self.images[i]
            image = (np.moveaxis(leaves[i], -1, -3) if channels_last else leaves[i]).reshape(-1, *shape)
            yield np.moveaxis(image, 1, -1).reshape(-1, shape[0]), columns.start

    def _each_set(self) -> Iterable[tuple[int, Any]]:
        return zip(self._set_places, self.sets, strict=True) if self._set_places else ()

    def _scaled_rows(self, x: Array, index: int) -> Array:
        scale = self.leaves[index].scale
        rows = (x[:, -1] if index == self._bounds else x).reshape(len(x), -1)
        return rows if scale == 1 and rows.dtype.kind == "f" else rows * scale

    def _scaled(self, x: Tensor, index: int) -> Tensor:
        scale = self.leaves[index].scale
        x = x[:, -1] if index == self._bounds else x
        return x.float() if scale == 1 else x.float() * scale


def _standardize(x: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    return ((x - mean) / std).clamp(-NORMALIZED_LIMIT, NORMALIZED_LIMIT)


def _join(parts: list[Tensor]) -> Tensor:
    rows = [part if part.dim() == 2 else part.reshape(part.shape[0], -1) for part in parts]
    return rows[0] if len(rows) == 1 else torch.cat(rows, 1)
