"""A policy as an ONNX graph from the env's observations to the env's actions. Every export is made from this."""

import contextlib
import io
import itertools
import logging
import warnings
from typing import Any

import numpy as np
import onnx
import onnxscript  # noqa: F401 (torch's exporter needs it, and would miss it only later)
import torch
from torch import Tensor, nn

from rltrain.agents import Policy
from rltrain.exports import sets
from rltrain.spaces import Leaf, Spaces, bounds, masks
from rltrain.spaces.actions import Actions, Part
from rltrain.spaces.leaves import ROUNDING
from rltrain.spaces.origins import LARGE
from rltrain.spaces.sets import SetLeaf
from rltrain.types import Array, Observation

OPSET = 18  # ONNX Runtime 1.17 loads this.
LEAST_EXAMPLE = 5  # Rows of a set. torch takes a size of 1 for fixed.


class EnvUnits(nn.Module):
    """`Actions.to_env` in tensor form, for one part of the action."""

    def __init__(self, part: Part) -> None:
        super().__init__()
        self.part = part
        actions = part.actions
        constants = np.array([actions.starts]) if actions.sizes else np.array(actions.scaling, _precision(actions))
        self.constants = nn.Buffer(torch.tensor(constants))

    def forward(self, rows: Tensor, within: Tensor | None) -> Tensor:
        actions = self.part.actions
        action = rows[:, self.part.columns]
        dtype = getattr(torch, actions.dtype)
        if actions.sizes:
            action = action.long() + self.constants[0]
        elif within is None:
            centre, radius, low, high = self.constants
            action = torch.minimum(torch.maximum(centre + radius * action.to(centre.dtype), low), high)
        else:
            action = actions.within(action.to(within.dtype), within[..., self.part.amounts], torch)
        if actions.low and not dtype.is_floating_point:
            action = action.round()
        return action.to(dtype).reshape(-1, *actions.shape)


class Narrowed(nn.Module):
    """Of `bounds.read`, what a graph can do: it keeps bounds to the space, and to whole numbers where that has them."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        actions = spaces.actions
        self.frames = spaces.frames
        self.whole = nn.Buffer(torch.tensor(np.array(actions.scaling[2:], _precision(actions))))
        kinds = [np.dtype(part.actions.dtype).kind for part in actions.parts for _ in part.actions.low]
        self.is_float = nn.Buffer(torch.tensor([kind == "f" for kind in kinds]))

    def forward(self, given: Tensor) -> Tensor:
        low, high = torch.maximum(given[:, 0], self.whole[0]), torch.minimum(given[:, 1], self.whole[1])
        low = torch.where(self.is_float, low, -(ROUNDING - low).floor())
        high = torch.where(self.is_float, high, (high + ROUNDING).floor())
        within = torch.stack([low, high], 1)
        return within if self.frames == 1 else torch.stack([within] * self.frames, 1)


class Deployed(nn.Module):
    """The greedy policy, with an output in the env's units for each part of the action."""

    def __init__(self, policy: Policy, spaces: Spaces) -> None:
        super().__init__()
        self.policy = policy
        self.spaces = spaces
        self.narrowed = Narrowed(spaces) if spaces.bounds_source else None
        self.form = spaces.blank(1, policy.memory_size)
        plain = [None if number in spaces.sets else leaf for number, leaf in enumerate(spaces.leaves)]
        self.origins = [torch.tensor(_origin(leaf)) if leaf and leaf.origin else None for leaf in plain]
        self.units = nn.ModuleList(EnvUnits(part) for part in spaces.actions.parts)
        self.output_names = [".".join(map(str, ("action", *part.path))) for part in spaces.actions.parts]
        if policy.memory_size:
            self.output_names.append("next_memory")

    def forward(self, *parts: Tensor) -> tuple[Tensor, ...]:
        parts = self._with_sets(parts) if self.spaces.sets else parts
        read = [x if origin is None else x - origin for x, origin in itertools.zip_longest(parts, self.origins)]
        if self.narrowed is not None:
            read[len(self.spaces.observed)] = self.narrowed(read[len(self.spaces.observed)])
        rows, memory = self.policy(self.form.with_parts(read), None)
        action = tuple(units(rows, self.spaces.bounds_in(read)) for units in self.units)
        return action if memory is None else (*action, memory)

    def _with_sets(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """The parts of an observation."""
        spaces = self.spaces
        left = iter(inputs)
        groups = [list(itertools.islice(left, len(_names(leaf)))) for leaf in spaces.observed]
        rest = list(left)
        place = int(bool(spaces.bounds_source))
        given = rest.pop(place) if spaces.picked and spaces.mask_source != "picks" else None
        leaves = [own[0] for own in groups]
        for number, leaf in spaces.sets.items():
            allowed = None if given is None or leaf.choice is None else sets.allowed_in(spaces, given)
            leaves[number] = sets.packed(leaf, groups[number], allowed)
        if spaces.picked:
            rest.insert(place, sets.legal(spaces, leaves, given))
        return (*leaves, *rest)


def to_onnx(policy: Policy, spaces: Spaces, opset: int) -> onnx.ModelProto:
    module = Deployed(policy, spaces).eval()
    names = [name for leaf in spaces.observed for name in _names(leaf)]
    has_mask = spaces.mask_source not in (None, "picks")
    others = {bounds.KEY: spaces.bounds_source, masks.KEY: has_mask, "memory": policy.memory_size}
    names += [name for name, is_there in others.items() if is_there]
    example = spaces.with_rooms({key: max(room, LEAST_EXAMPLE) for key, room in spaces.rooms.items()})
    inputs = tuple(map(torch.tensor, as_inputs(example, example.blank(2, policy.memory_size))))
    batch = torch.export.Dim("batch")
    of_sets = {name for leaf in spaces.sets.values() for name in _names(leaf)} | (
        {masks.KEY} if spaces.picked else set()
    )
    free = [name in of_sets and x.dim() > 1 for name, x in zip(names, inputs, strict=True)]
    shapes = tuple({0: batch, 1: torch.export.Dim.DYNAMIC} if is_free else {0: batch} for is_free in free)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program: Any = torch.onnx.export(
            module,
            inputs,
            input_names=names,
            output_names=module.output_names,
            dynamic_shapes=(shapes,),
            dynamo=True,
            opset_version=opset,
        )
    model = program.model_proto
    if {own.version for own in model.opset_import if not own.domain} != {opset}:
        raise ValueError(f"it has an operation that could not be put in opset {opset}")
    model.ir_version = onnx.helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.value_info):
        del part.metadata_props[:]  # Stack traces, with paths of the machine that exported it.
    return model


def as_inputs(spaces: Spaces, obs: Observation[Array]) -> list[Array]:
    leaves: list[Array] = []
    for x, leaf in zip(obs.leaves, spaces.observed, strict=False):
        leaves += sets.unpacked(leaf, x) if isinstance(leaf, SetLeaf) else [x + _origin(leaf) if leaf.origin else x]
    obs = obs._replace(mask=None) if spaces.mask_source == "picks" else obs
    if (within := spaces.bounds_in(obs.leaves)) is not None:
        leaves.append(within.astype(_precision(spaces.actions)))
    return [np.ascontiguousarray(part) for part in obs._replace(leaves=tuple(leaves)).parts()]


def _names(leaf: Leaf) -> list[str]:
    return sets.input_names(leaf) if isinstance(leaf, SetLeaf) else [".".join(map(str, ("observation", *leaf.path)))]


def _precision(actions: Actions) -> str:
    """Many small devices have no float64, so it is used only for amounts that float32 cannot hold."""
    amounts = [part.actions for part in actions.parts if part.actions.low]
    ends = [abs(end) for own in amounts if np.dtype(own.dtype).kind != "f" for end in own.low + own.high]
    return "float64" if any(own.dtype == "float64" for own in amounts) or max(ends, default=0) > LARGE else "float32"


def _origin(leaf: Leaf) -> Array:
    return leaf.shifted(np.zeros(leaf.shape, leaf.dtype), sign=1)
