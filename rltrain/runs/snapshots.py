"""Finding and reading snapshots. `best/` has the same form, with the weights alone."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import safetensors.torch
from torch import Tensor

from rltrain.archives import Archive, Damaged, read_json, read_state
from rltrain.errors import UsageError
from rltrain.runs import upgrade
from rltrain.runs.directory import RunDirectory
from rltrain.runs.tables import WIDE
from rltrain.spaces import Spaces
from rltrain.spaces.games import GameSpaces, spaces_from_json
from rltrain.types import State

logger = logging.getLogger(__name__)

CONFIG = "config.yaml"
SPACES = "spaces.json"
AGENT = "agent.safetensors"
BEST = "best.safetensors"
POLICY_FILES = (CONFIG, SPACES, AGENT)


class Facts(NamedTuple):
    """What is known of some weights."""

    counters: State
    candidate: str | None
    earlier_steps: int  # Those of the run's steps that other candidates took.
    is_whole: bool = False  # They come with all of the agent's state.
    value_unit: float | None = None


class Snapshot(Archive):
    """All that it gives is in today's form."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.manifest = upgrade.manifest(self.manifest)
        self._version = self.manifest["format"]
        self._is_policy = self.manifest["kind"] == "policy"

    @property
    def spaces(self) -> Spaces:
        """The env's own."""
        return spaces_from_json(upgrade.spaces(read_json(self.read(SPACES), self.path / SPACES), self._version))

    @property
    def overlooked(self) -> State:
        """Settings of the env that keep it as it was trained on, where an older release saw no mask or bounds."""
        if isinstance(self.spaces, GameSpaces):
            return {}
        sources = {"action_mask": self.spaces.mask_source, "action_bounds": self.spaces.bounds_source}
        return {key: False for key, source in sources.items() if source is None}

    def tensors(self, best: bool = False) -> dict[str, Tensor]:
        """The agent's; or with `best`, those that `best/` had at this snapshot."""
        name = BEST if best and not self._is_policy else AGENT
        return upgrade.tensors(safetensors.torch.load(self.read(name)), self._version)

    def facts(self, best: bool) -> Facts:
        is_whole = not (best or self._is_policy)
        known = self.manifest if is_whole or self._is_policy else self.state["recorder"]["best"]
        if known is None:
            raise UsageError(f"{self.path} is from before any evaluation, so it has no best policy.")
        unit = None if is_whole else known["value_unit"]
        return Facts(known["counters"], known["candidate"], known["earlier_steps"], is_whole, unit)

    @cached_property
    def state(self) -> State:
        return upgrade.state(read_state(self, "state", strict=True), self._version)

    def buffer(self) -> State | None:
        if not self.has_buffer:
            return None
        return upgrade.buffer(
            read_state(self, "buffer", lazy=True, strict=True),
            self._version,
            lambda: safetensors.torch.load(self.read(AGENT)),
        )

    def check_policy(self) -> None:
        self.verify(POLICY_FILES)

    def check_resumable(self, spare_buffer: bool = False) -> None:
        """With `spare_buffer`, the buffer is neither checked nor loaded."""
        if self._is_policy:
            raise UsageError(f"{self.path} holds weights only, and cannot be resumed. Use init_from= instead.")
        self.verify(name for name in self.files if not (spare_buffer and name.startswith("buffer")))
        self.require([*POLICY_FILES, *WIDE, *([BEST] if self.state["recorder"]["best"] else [])])
        self.require(finalist_file(facts["counters"]["steps"]) for facts in self.state["recorder"]["finalists"])
        learner = self.state["trainer"]["learner"]
        if self.manifest["counters"] != {
            name: own + learner["earlier"][name] for name, own in learner["counters"].items()
        }:
            raise Damaged(self.path, "manifest.json", "has counters that are not the snapshot's")
        self.has_buffer = self.state["has_buffer"] and not spare_buffer
        self.buffer()


def finalist_file(step: int) -> str:
    return f"finalists/step-{int(step):09d}.safetensors"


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


Which = Literal["chosen", "best", "last"]


def which_policy(best: bool, last: bool) -> Which:
    if best and last:
        raise UsageError("Ask for the best policy or for the last, and not for both.")
    return "best" if best else "last" if last else "chosen"


class Weights(NamedTuple):
    snapshot: Snapshot
    is_best: bool  # They are not the snapshot's own, but those that `best/` had then.

    @property
    def facts(self) -> Facts:
        return self.snapshot.facts(self.is_best)

    def tensors(self) -> dict[str, Tensor]:
        return self.snapshot.tensors(self.is_best)


def find_weights(path: Path, which: Which = "chosen") -> Weights:
    """A run stands for the policy that it has chosen, or else for its newest. A snapshot stands for its own."""
    paths = candidates(path)
    run = RunDirectory(path)
    with_best = [run.best, *paths] if run.best.is_dir() else paths
    is_best = which == "best" or (which == "chosen" and run.exists and _hands_over_best(with_best))
    if not (paths := with_best if is_best else paths):
        fix = "Use its best policy, with --best." if run.best.is_dir() else "Let it train for longer."
        raise UsageError(f"{why_none(run)} {fix}")
    return Weights(first_good(paths, Snapshot.check_policy), is_best)


def _hands_over_best(paths: Sequence[Path]) -> bool:
    for path in paths:
        with contextlib.suppress(Damaged):
            return Snapshot(path).manifest["hands_over_best"]
    return False
