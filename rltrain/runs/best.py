"""The weights that have evaluated best so far."""

import json
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
from torch import Tensor

from rltrain.archives import ArchiveWriter
from rltrain.runs import snapshots
from rltrain.runs.snapshots import Snapshot
from rltrain.spaces import Spaces
from rltrain.types import Clock, State


@dataclass(frozen=True)
class Best:
    counters: State
    weights: bytes
    return_mean: float | None
    score: float | None  # By the objective.
    value_unit: float | None  # What the agent's value of 1 was worth.

    @staticmethod
    def of(snapshot: Snapshot) -> "Best | None":
        saved = snapshot.state["recorder"]["best"]
        if saved is None:
            return None
        counters = {name: saved["counters"][name] for name in Clock().counters()}
        return Best(counters, snapshot.read(snapshots.BEST), saved["return_mean"], saved["score"], saved["value_unit"])

    @property
    def facts(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "weights"}

    def write(self, path: Path, config: bytes, spaces: Spaces) -> None:
        with ArchiveWriter(path) as writer:
            add_policy(writer, self.weights, config, spaces)
            writer.commit({"kind": "policy", **self.facts})


def add_policy(writer: ArchiveWriter, weights: bytes, config: bytes, spaces: Spaces) -> None:
    writer.add(snapshots.CONFIG, config)
    writer.add(snapshots.SPACES, json.dumps(spaces.to_json()).encode())
    writer.add(snapshots.AGENT, weights)


def serialize(tensors: dict[str, Tensor]) -> bytes:
    """A step that diverges can still report a finite loss, so the weights are checked before they are kept."""
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    for name, tensor in copies.items():
        if tensor.is_floating_point() and not tensor.isfinite().all():
            raise FloatingPointError(f"the agent's tensor {name} is NaN or infinite")
    return safetensors.torch.save(copies)
