"""An export's inputs for a set. Their second axis has any length, and a count says how many rows are elements."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rltrain.spaces import Spaces
from rltrain.spaces.sets import SetLeaf
from rltrain.types import Array


def input_names(leaf: SetLeaf) -> list[str]:
    stem = ".".join(map(str, ("observation", *leaf.path)))
    names = [".".join(map(str, (stem, *member.path))) for member in leaf.members]
    if leaf.form == "edges":
        names.append(f"{stem.removesuffix('edges')}edge_links")
    return names if leaf.form == "padded" else [*names, f"{stem}_count"]


def unpacked(leaf: SetLeaf, rows: Array) -> list[Array]:
    """The inputs for a batch of this leaf."""
    edges = np.cumsum([leaf.first, *(math.prod(member.shape) for member in leaf.members)])
    columns = np.split(leaf.shifted(rows, sign=1), edges, -1)[1:-1]
    inputs = [
        x.reshape(*rows.shape[:2], *own.shape).astype(own.dtype) for x, own in zip(columns, leaf.members, strict=True)
    ]
    if leaf.form == "edges":
        inputs.append(rows[..., 1:3].astype(np.int64))
    return inputs if leaf.form == "padded" else [*inputs, rows[..., 0].sum(1).astype(np.int64)]


def packed(leaf: SetLeaf, inputs: Sequence[Tensor], allowed: Tensor | None) -> Tensor:
    """`SetLeaf.read` in tensor form, with one more row of padding so that even an empty set has a row.

    `allowed` is the env's mask for the elements, if an action picks them.
    """
    dtype = getattr(torch, leaf.dtype)
    own = [x[..., None] if x.dim() == 2 else x.flatten(2) for x in inputs[: len(leaf.members)]]
    columns = [torch.cat([x.to(dtype) for x in own], -1)] if own else []
    if leaf.form == "padded":
        exists = (columns[0].abs() > 0).any(-1)
        exists = exists if allowed is None else exists | (allowed & ~allowed.all(-1, keepdim=True))
        columns = [torch.where(columns[0].isnan(), 0.0, columns[0])]
    else:
        exists = torch.arange(inputs[0].shape[1]) < inputs[-1][:, None]
    if leaf.origin:
        columns = [columns[0] - torch.tensor(leaf.origin, dtype=dtype)]
    links = [inputs[-2].to(dtype)] if leaf.form == "edges" else []
    rows = torch.where(exists[..., None], torch.cat([exists[..., None].to(dtype), *links, *columns], -1), 0.0)
    return torch.cat([rows, rows.new_zeros(rows.shape[0], 1, rows.shape[2])], 1)


def allowed_in(spaces: Spaces, mask: Tensor) -> Tensor:
    """The part of a mask that is for the picked set."""
    assert spaces.picked is not None
    choice = spaces.picked[1]
    return mask[:, sum(spaces.actions.sizes[:choice]) : mask.shape[1] - sum(spaces.actions.sizes[choice + 1 :])]


def legal(spaces: Spaces, leaves: Sequence[Tensor], given: Tensor | None) -> Tensor:
    """`masks.read_beside` in tensor form, for `packed` leaves."""
    assert spaces.picked is not None
    number, choice = spaces.picked
    own = leaves[number][..., 0] > 0
    before, after = sum(spaces.actions.sizes[:choice]), sum(spaces.actions.sizes[choice + 1 :])
    if given is None:
        parts = [own.new_ones(own.shape[0], before), own, own.new_ones(own.shape[0], after)]
    else:
        own = own & torch.cat([allowed_in(spaces, given), own[:, -1:]], 1)
        parts = [given[:, :before], own, given[:, given.shape[1] - after :]]
    return torch.cat([part for part, size in zip(parts, (before, 1, after), strict=True) if size], 1)


def made_up(leaf: SetLeaf, count: int, rng: np.random.Generator, before: Array | None) -> Array:
    """A batch of sets of every size. For edges, `before` has their nodes."""
    rows = np.zeros((count, *leaf.shape), leaf.dtype)
    spans = [np.dtype(member.dtype).kind != "f" for member in leaf.members for _ in range(math.prod(member.shape))]
    for column, is_whole in enumerate(spans):
        own = leaf.categories.get(column, range(1, 2))
        size = count, leaf.room
        rows[..., leaf.first + column] = rng.choice(own, size) if is_whole else rng.normal(0, 0.5, size)
    sizes = rng.integers(leaf.room + 1, size=count)
    if leaf.form == "edges" and before is not None:
        nodes = before[..., 0].sum(1)
        sizes *= nodes > 0
        rows[..., 1:3] = np.floor(rng.random((count, leaf.room, 2)) * nodes[:, None, None])
    rows[..., 0] = 1
    return rows * (np.arange(leaf.room) < sizes[:, None])[..., None]
