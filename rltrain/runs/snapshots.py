"""Finding and reading snapshots. `best/` has the same form, with the weights alone."""

import json
import logging
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import safetensors.torch
from torch import Tensor

from rltrain.archives import Archive, Damaged, read_state
from rltrain.errors import UsageError
from rltrain.runs.directory import RunDirectory
from rltrain.runs.tables import WIDE
from rltrain.spaces import Spaces
from rltrain.types import State

logger = logging.getLogger(__name__)

CONFIG = "config.yaml"
SPACES = "spaces.json"
AGENT = "agent.safetensors"
BEST = "best.safetensors"
POLICY_FILES = (CONFIG, SPACES, AGENT)


class Snapshot(Archive):
    @property
    def spaces(self) -> Spaces:
        return Spaces.from_json(json.loads(self.read(SPACES)))

    def tensors(self, best: bool = False) -> dict[str, Tensor]:
        """The agent's; or with `best`, the weights that had evaluated best by this snapshot."""
        if not best or self.manifest.get("kind") == "policy":
            return safetensors.torch.load(self.read(AGENT))
        if BEST not in self.files:
            raise UsageError(f"{self.path} is from before any evaluation, so it has no best policy.")
        return safetensors.torch.load(self.read(BEST))

    @cached_property
    def state(self) -> State:
        return read_state(self, "state")

    def buffer(self) -> State | None:
        return read_state(self, "buffer", lazy=True) if self.has_buffer else None

    def check_policy(self) -> None:
        self.verify(POLICY_FILES)

    def check_resumable(self, spare_buffer: bool = False) -> None:
        """With `spare_buffer`, the buffer is neither checked nor loaded."""
        if self.manifest.get("kind") == "policy":
            raise UsageError(f"{self.path} holds weights only, and cannot be resumed. Use init_from= instead.")
        self.verify(name for name in self.files if not (spare_buffer and name.startswith("buffer")))
        self.require([*POLICY_FILES, *WIDE, *([BEST] if self.state["recorder"]["best"] else [])])
        if self.manifest.get("counters") != self.state["trainer"]["counters"]:
            raise Damaged(self.path, "manifest.json", "has counters that are not the snapshot's")
        self.has_buffer = self.state["has_buffer"] and not spare_buffer
        self.buffer()


def run_of(path: Path) -> RunDirectory | None:
    """The run that `path` is, or that it is a snapshot of."""
    if RunDirectory(path).exists:
        return RunDirectory(path)
    owner = RunDirectory(path.parent.parent)
    return owner if path in owner.snapshot_paths() and (owner.config.exists() or owner.read_summary()) else None


def candidates(path: Path) -> list[Path]:
    """The snapshots that `path` stands for: the one to use, then those to fall back on."""
    if (run := run_of(path)) is not None:
        paths = run.snapshot_paths()
        return paths[paths.index(path) :] if path in paths else paths
    if not path.exists():
        raise UsageError(f"{path} does not exist. Give the path of a run directory or of a snapshot.")
    if not any((path / name).exists() for name in ("manifest.json", AGENT)):
        raise UsageError(f"{path} is neither a run directory nor a snapshot: it has no snapshots/ or manifest.json.")
    return [path]


def first_good(paths: Sequence[Path], check: Callable[[Snapshot], None]) -> Snapshot:
    """The first of `paths` that passes `check`, with a warning that names what is wrong with each before it."""
    problems: list[Damaged] = []
    for path in paths:
        try:
            check(snapshot := Snapshot(path))
        except Damaged as problem:
            problems.append(problem)
            continue
        for problem_found in problems:
            logger.warning("%s Falling back to %s.", problem_found, path.name)
        return snapshot
    raise NoGoodSnapshot(problems)


class NoGoodSnapshot(UsageError):
    def __init__(self, problems: Sequence[Damaged]) -> None:
        fix = "Restore it from a copy"
        if any(problem.name.startswith("buffer") for problem in problems):
            fix += ", or add trainer.snapshot_buffer=false to go on without the buffer"
        super().__init__(f"{' '.join(map(str, problems))} No snapshot is left to fall back on. {fix}.")


def why_none(run: RunDirectory) -> str:
    if run.read_summary().get("status") in ("finished", "interrupted") or any(run.snapshots.glob("damaged-*")):
        return f"The snapshots of {run.path} have been deleted."
    return f"{run.path} has no snapshot yet."


def find_weights(path: Path, best: bool = False) -> Snapshot:
    """The newest snapshot under `path` whose policy is whole. With `best`, a run gives its `best/`."""
    paths = candidates(path)
    if best and RunDirectory(path).best.is_dir():
        paths.insert(0, RunDirectory(path).best)
    if not paths:
        run = RunDirectory(path)
        fix = "Use its best policy, with --best." if run.best.is_dir() else "Let it train for longer."
        raise UsageError(f"{why_none(run)} {fix}")
    return first_good(paths, Snapshot.check_policy)
