"""`rltrain export`: a policy as an ONNX graph from the env's observations to the env's actions."""

import contextlib
import io
import itertools
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import onnxscript  # noqa: F401 (torch's exporter needs it, and would miss it only later)
import torch
from torch import Tensor, nn

from rltrain.agents import Policy
from rltrain.archives import write_atomically
from rltrain.config.trees import Config
from rltrain.errors import TrainingError, describe
from rltrain.policies.loading import Trained
from rltrain.spaces import Leaf, Spaces, bounds, masks
from rltrain.spaces.actions import Part
from rltrain.spaces.observations import ROUNDING
from rltrain.spaces.recall import Recall
from rltrain.system.paths import check_output
from rltrain.text.escapes import printable
from rltrain.types import Array, Observation

CHECKED_BATCHES = (1, 7, 248)
OPSET, IR_VERSION = 18, 9  # ONNX Runtime 1.17 loads these.
LEAST_AGREEMENT = 0.99  # Rounding may tip the choice between two actions of nearly equal value.


class EnvUnits(nn.Module):
    """`Actions.to_env` in tensor form, for one part of the action."""

    def __init__(self, part: Part) -> None:
        super().__init__()
        self.part = part
        actions = part.actions
        self.constants = nn.Buffer(torch.tensor(np.array([actions.starts] if actions.sizes else actions.scaling)))

    def forward(self, rows: Tensor, within: Tensor | None) -> Tensor:
        actions = self.part.actions
        action = rows[:, self.part.columns]
        dtype = getattr(torch, actions.dtype)
        if actions.sizes:
            action = action.long() + self.constants[0]
        elif within is None:
            centre, radius, low, high = self.constants
            action = torch.minimum(torch.maximum(centre + radius * action.double(), low), high)
        else:
            action = actions.within(action.double(), within[..., self.part.amounts], torch)
        if actions.low and not dtype.is_floating_point:
            action = action.round()
        return action.to(dtype).reshape(-1, *actions.shape)


class Narrowed(nn.Module):
    """Of `bounds.read`, what a graph can do: it keeps bounds to the space, and to whole numbers where that has them."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        actions = spaces.actions
        self.frames = spaces.frames
        self.whole = nn.Buffer(torch.tensor(np.array(actions.scaling[2:], spaces.leaves[-1].dtype)))
        kinds = [np.dtype(part.actions.dtype).kind for part in actions.parts for _ in part.actions.low]
        self.is_float = nn.Buffer(torch.tensor([kind == "f" for kind in kinds]))

    def forward(self, given: Tensor) -> Tensor:
        low, high = torch.maximum(given[:, 0], self.whole[0]), torch.minimum(given[:, 1], self.whole[1])
        low = torch.where(self.is_float, low, -(ROUNDING - low).floor())
        high = torch.where(self.is_float, high, (high + ROUNDING).floor())
        within = torch.stack([low, high], 1)
        return within if self.frames == 1 else torch.stack([within] * self.frames, 1)


class RecallingPolicy(Policy):
    """It takes the env's own observations, and keeps what it recalls in its memory."""

    def __init__(self, policy: Policy, recall: Recall) -> None:
        super().__init__(policy.featurizer)
        self.policy = policy
        self.recall = recall
        self.memory_size = recall.memory_size + policy.memory_size

    def forward(self, obs: Observation[Tensor], noise: Tensor | None) -> tuple[Tensor, Tensor | None]:
        shown = self.recall.show(obs, torch)
        action, memory = self.policy(shown, noise)
        return action, self.recall.remember(shown, action, memory, torch)


class Deployed(nn.Module):
    """The greedy policy, with an output in the env's units for each part of the action."""

    def __init__(self, policy: Policy, spaces: Spaces) -> None:
        super().__init__()
        self.policy = policy
        self.spaces = spaces
        self.narrowed = Narrowed(spaces) if spaces.bounds_source else None
        self.form = spaces.blank(1, policy.memory_size)
        self.origins = [torch.tensor(_origin(leaf)) if leaf.origin else None for leaf in spaces.leaves]
        self.units = nn.ModuleList(EnvUnits(part) for part in spaces.actions.parts)
        self.output_names = [".".join(map(str, ("action", *part.path))) for part in spaces.actions.parts]
        if policy.memory_size:
            self.output_names.append("next_memory")

    def forward(self, *parts: Tensor) -> tuple[Tensor, ...]:
        read = [x if origin is None else x - origin for x, origin in itertools.zip_longest(parts, self.origins)]
        if self.narrowed is not None:
            read[len(self.spaces.observed)] = self.narrowed(read[len(self.spaces.observed)])
        rows, memory = self.policy(self.form.with_parts(read), None)
        action = tuple(units(rows, self.spaces.bounds_in(read)) for units in self.units)
        return action if memory is None else (*action, memory)


def export_policy(trained: Trained, output: Path) -> str:
    """Gives the text to show. The file is written only if it passes the check."""
    check_output(output, (".onnx",))
    policy = trained.policy()
    if trained.spaces.recall is not None:
        policy = RecallingPolicy(policy, trained.spaces.recall)
    spaces = trained.spaces.plain
    names = [".".join(map(str, ("observation", *leaf.path))) for leaf in spaces.observed]
    others = {bounds.KEY: spaces.bounds_source, masks.KEY: spaces.mask_source, "memory": policy.memory_size}
    names += [name for name, is_there in others.items() if is_there]
    outside = _outside_the_graph(trained.config["env"])
    try:
        model = _to_onnx(Deployed(policy, spaces).eval(), names, _as_given(spaces, spaces.blank(2, policy.memory_size)))
        facts = {"env_id": trained.config["env"]["id"], "step": str(trained.step), "env_wrappers": json.dumps(outside)}
        onnx.helper.set_model_props(model, facts)
        session = onnxruntime.InferenceSession(data := model.SerializeToString(), providers=["CPUExecutionProvider"])
        same = _agreement(session, names, policy, spaces)
    except Exception as error:
        raise TrainingError(f"This policy could not be exported ({describe(error.__cause__ or error)}).") from error
    if same < LEAST_AGREEMENT * sum(CHECKED_BATCHES):
        raise TrainingError(
            f"ONNX Runtime gave the policy's action only {same} of {sum(CHECKED_BATCHES)} times. Nothing was written."
        )
    write_atomically(output, data)
    lines = [
        f"Wrote {output}. In ONNX Runtime it gave the policy's action for {same} of {sum(CHECKED_BATCHES)} inputs."
    ]
    for title, ports in (("input", session.get_inputs()), ("output", session.get_outputs())):
        lines += [f"  {title} {port.name}: {port.type} {port.shape}" for port in ports]
    lines += [f"Apply this to the env yourself; it is not in the graph: {json.dumps(wrapper)}" for wrapper in outside]
    return "\n".join(map(printable, lines))


def _to_onnx(module: Deployed, names: list[str], example: Observation[Array]) -> onnx.ModelProto:
    inputs = tuple(torch.tensor(part) for part in example.parts())
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program: Any = torch.onnx.export(
            module,
            inputs,
            input_names=names,
            output_names=module.output_names,
            dynamic_shapes=(tuple({0: batch} for _ in inputs),),
            dynamo=True,
            opset_version=OPSET,
        )
    model = program.model_proto
    model.ir_version = IR_VERSION
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.value_info):
        del part.metadata_props[:]  # Stack traces, with paths of the machine that exported it.
    return model


def _agreement(session: onnxruntime.InferenceSession, names: list[str], policy: Policy, spaces: Spaces) -> int:
    """On made-up observations, since making the env could run code that the user has not trusted."""
    rng = np.random.default_rng(0)
    same = 0
    for count in CHECKED_BATCHES:
        obs = _random_observation(spaces, policy.memory_size, count, rng)
        action, memory = policy.greedy(obs)
        found = session.run(None, dict(zip(names, _as_given(spaces, obs).parts(), strict=True)))
        within = spaces.bounds_in(obs.leaves)
        expected: list[Any] = [part.actions.to_env(*part.share(action, within)) for part in spaces.actions.parts]
        expected.append(memory)
        close = [
            np.isclose(a, b, rtol=1e-4, atol=1e-4).reshape(count, -1).all(1)
            for a, b in zip(found, expected, strict=False)
        ]
        same += int(np.all(close, axis=0).sum())
    return same


def _as_given(spaces: Spaces, obs: Observation[Array]) -> Observation[Array]:
    """In the form of the graph's inputs."""
    leaves = [x + _origin(leaf) if leaf.origin else x for x, leaf in zip(obs.leaves, spaces.observed, strict=False)]
    within = spaces.bounds_in(obs.leaves)
    return obs._replace(leaves=tuple(leaves if within is None else [*leaves, within]))


def _origin(leaf: Leaf) -> Array:
    return leaf.shifted(np.zeros(leaf.shape, leaf.dtype), sign=1)


def _random_observation(spaces: Spaces, memory_size: int, count: int, rng: np.random.Generator) -> Observation[Array]:
    leaves = []
    for leaf in spaces.observed:
        shape = (count, *leaf.shape)
        if leaf.sizes:
            values: Array = rng.integers(leaf.sizes, size=(count, len(leaf.sizes))) + leaf.starts
        elif np.dtype(leaf.dtype).kind == "f":
            values = rng.normal(0, 0.5, shape)
        else:
            values = rng.integers(round(1 / leaf.scale) + 1, size=shape)
        leaves.append(values.reshape(shape).astype(leaf.dtype))
    if spaces.bounds_source:
        ends = np.clip(rng.normal(0, 10, (count, 2, len(spaces.actions.low))).round(), *spaces.actions.scaling[2:])
        leaves.append(bounds.as_leaf(spaces, np.array([bounds.read(spaces.actions, x) for x in np.sort(ends, 1)])))
    mask = None
    if spaces.mask_source:
        mask = rng.random((count, sum(spaces.actions.sizes))) < 0.5
        sizes = spaces.actions.sizes
        np.put_along_axis(mask, rng.integers(sizes, size=(count, len(sizes))) + spaces.actions.offsets, True, axis=1)
    memory = rng.uniform(-1, 1, (count, memory_size)).astype(np.float32) if memory_size else None
    return Observation(tuple(leaves), mask, memory)


def _outside_the_graph(env: Config) -> list[Config]:
    """In the order that they are applied."""
    stack = {"_target_": "gymnasium.wrappers.FrameStackObservation", "stack_size": env["frame_stack"]}
    return [*([env["atari"]] if env["atari"] else []), *env["wrappers"], *([stack] if env["frame_stack"] > 1 else [])]
