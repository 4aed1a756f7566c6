"""Deciding what a command means: a new run, the same run continued, or a fork."""

import contextlib
import copy
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from rltrain.archives import Damaged
from rltrain.config import candidates, resume, stored, yaml_files
from rltrain.config.check import check
from rltrain.config.compose import Composer
from rltrain.config.declarations import Declarations
from rltrain.config.inherit import inheriting
from rltrain.config.overrides import Overrides
from rltrain.config.resolving import resolve
from rltrain.config.stored import Stored
from rltrain.config.trees import Config
from rltrain.errors import UsageError
from rltrain.runs import snapshots
from rltrain.runs.directory import RunDirectory
from rltrain.runs.snapshots import Snapshot
from rltrain.system.paths import absolute

logger = logging.getLogger(__name__)


@dataclass
class Plan:
    config: Config
    command: list[str] | None  # The words that chose the config, for the run's record.
    directory: RunDirectory  # Locked.
    snapshot: Snapshot | None  # Where training goes on from.
    inherited: list[str] = field(default_factory=list)  # The settings that a new run takes from its init_from.
    reasons: dict[str, str] = field(default_factory=dict)  # For what rltrain chose for a new run by itself.
    warning: str | None = None
    candidate: str | None = None  # Set in the plan of one candidate's turn.

    def of_candidate(self, name: str | None, resumes: bool) -> "Plan":
        config = copy.deepcopy(candidates.config_of(self.config, name))
        config["env"] |= self.snapshot.overlooked if self.snapshot else {}
        return replace(self, config=config, candidate=name, snapshot=self.snapshot if resumes else None)

    @property
    def source(self) -> Snapshot | None:
        """Where its weights come from."""
        path = self.config["init_from"]
        return self.snapshot or (snapshots.find_weights(absolute(path)).snapshot if path else None)

    @cached_property
    def declared(self) -> Declarations:
        return Declarations(self.config)

    @cached_property
    def snapshot_config(self) -> Config:
        assert self.snapshot is not None
        return self.declared.complete(candidates.config_of(read_config(self.snapshot).config, self.candidate))


@contextlib.contextmanager
def make_plan(composer: Composer, given: Overrides) -> Iterator[Plan]:
    with contextlib.ExitStack() as locks:
        if source := given.paths.get("resume"):
            plan = _resumed(absolute(source), given, locks)
        else:
            plan = _commanded(composer, given, locks)
        plan.config["run_dir"] = str(plan.directory.path)
        yield plan


def read_config(snapshot: Snapshot) -> Stored:
    path = snapshot.path / snapshots.CONFIG
    return stored.parse(yaml_files.decode(snapshot.read(snapshots.CONFIG), path), path)


def config_of_weights(weights: snapshots.Weights) -> Config:
    config = read_config(weights.snapshot).config
    try:
        return candidates.config_of(config, weights.facts.candidate)
    except (KeyError, TypeError) as error:
        raise Damaged(weights.snapshot.path, snapshots.CONFIG, "lacks the candidate that it was saved with") from error


def _commanded(composer: Composer, given: Overrides, locks: contextlib.ExitStack) -> Plan:
    """A new run, or else the one that is already in the command's `run_dir`."""
    try:
        config, inherited, reasons = _compose(composer, given)
    except UsageError as mistake:
        # A run does not need the files that it was composed from. They may have changed beyond use, or gone.
        if (path := given.paths.get("run_dir")) and RunDirectory(absolute(path)).config.exists():
            with contextlib.suppress(UsageError):
                directory = locks.enter_context(RunDirectory.claim(absolute(path)))
                if plan := _repeated(directory, composer, given, None):
                    plan.warning = f"{directory.path} keeps its stored config. A new run would be refused: {mistake}"
                    return plan
        raise
    if config["resume"]:
        return _resumed(absolute(config["resume"]), given, locks)
    directory = _claim(config, locks)
    plan = _repeated(directory, composer, given, config)
    return plan or Plan(resume.fix_schedules(config), composer.record(given), directory, None, inherited, reasons)


def _compose(composer: Composer, given: Overrides) -> tuple[Config, list[str], dict[str, str]]:
    """The checked config that the command would give a new run, what it takes from `init_from`, and the reasons."""
    composed = composer.read_files(given)
    files = composed.config
    source = given.paths.get("init_from", files.get("init_from"))
    if source is None:
        return check(resolve(composer.with_values(files, given))), [], composed.reasons
    weights = snapshots.find_weights(absolute(source))
    config, inherited, reasons = inheriting(
        composer, given, config_of_weights(weights), read_config(weights.snapshot).config, weights.snapshot.path
    )
    return check(config) | {"init_from": str(absolute(source))}, inherited, reasons


def _repeated(directory: RunDirectory, composer: Composer, given: Overrides, fresh: Config | None) -> Plan | None:
    """None if the directory holds no run yet. `fresh` is what the command would give a new run."""
    keep_buffer = fresh["trainer"]["snapshot_buffer"] if fresh else _keeps_buffer(given)
    snapshot = _newest(directory, directory.snapshot_paths(), keep_buffer)
    before = _run_config(directory, snapshot)
    if before is None:
        return None
    config = resume.repeated(before, composer, given, fresh, directory.path)
    source = fresh["init_from"] if fresh else given.paths.get("init_from")
    config["init_from"] = before.config.get("init_from")
    config["resume"] = before.config.get("resume")
    if config["init_from"] != (source and str(absolute(source))):
        raise UsageError(f"{directory.path} holds a run with init_from={config['init_from']}. Choose another run_dir.")
    plan = Plan(config, None if before.command is None else composer.record(given), directory, snapshot)
    if snapshot is not None:
        resume.check_resumable(plan.snapshot_config, config)
    if fresh and (ignored := stored.changes(config, resume.fix_schedules(fresh, config))):
        plan.warning = (
            f"{directory.path} keeps its stored config. A new run from this command would differ:"
            f"{stored.indented(stored.show(ignored))}\n"
            "Choose another run_dir for that, or use resume= to change a setting."
        )
    return plan


def _resumed(source: Path, given: Overrides, locks: contextlib.ExitStack) -> Plan:
    """A saved config gives the settings, under the command line's."""
    if given.paths.get("init_from"):
        raise UsageError("resume= continues a run and init_from= starts a new one. Give only one of them.")
    target = absolute(text) if (text := given.paths.get("run_dir")) else None
    if target is not None and _is_fork_of(RunDirectory(target), source):
        source = target  # The same command again, as from a requeued job.
    run = snapshots.run_of(source)
    in_place = run is not None and _goes_on_in_place(run, source, target)
    if run is not None and in_place:
        locks.enter_context(RunDirectory.claim(run.path))
    keep_buffer = _keeps_buffer(given)
    snapshot = _newest(run, snapshots.candidates(source), keep_buffer)
    if run is not None and source == run.path:
        before = _run_config(run, snapshot)
    else:
        before = read_config(snapshot) if snapshot else None
    if not before or (snapshot is None and not in_place):
        raise UsageError(f"{source} has no snapshot yet. Run its first command again.")
    config = resume.with_overrides(before.config, given, source)
    config["init_from"] = before.config.get("init_from")
    config["resume"] = before.config.get("resume") if in_place else str(source)
    if snapshot is not None:
        resume.check_resumable(Declarations(config).complete(read_config(snapshot).config), config)
    elif config["resume"] is not None:  # A fork that was killed before its own first snapshot.
        snapshot = _newest(None, snapshots.candidates(Path(config["resume"])), keep_buffer)
    if run is not None and in_place:
        return Plan(config, before.command, run, snapshot)
    directory = _claim(config, locks)
    if directory.config.exists() or directory.snapshot_paths():
        raise UsageError(f"{directory.path} already holds another run. Give the fork a new run_dir.")
    logger.info("Forking into a new run directory; %s stays as it is.", source)
    return Plan(config, None, directory, snapshot)


def _keeps_buffer(given: Overrides) -> bool:
    return given.named().get("trainer.snapshot_buffer") is not False


def _claim(config: Config, locks: contextlib.ExitStack) -> RunDirectory:
    if config["run_dir"] is not None:
        return locks.enter_context(RunDirectory.claim(absolute(config["run_dir"])))
    path = RunDirectory.default_path(config["choices"]["agent"], config["env"]["id"], f"seed{config['seed']}")
    return locks.enter_context(RunDirectory.claim(path, unique=True))


def _newest(run: RunDirectory | None, paths: list[Path], keep_buffer: bool) -> Snapshot | None:
    """None for a run that stopped before its first snapshot, which then starts again."""
    if not paths:
        if run is not None and run.read_summary().get("status") in ("finished", "interrupted"):
            raise UsageError(
                f"The snapshots of {run.path} have been deleted, so it cannot go on. Choose another run_dir."
            )
        return None
    try:
        return snapshots.first_good(paths, Snapshot.check_resumable)
    except snapshots.NoGoodSnapshot:
        if keep_buffer:
            raise
        return snapshots.first_good(paths, lambda snapshot: snapshot.check_resumable(spare_buffer=True))


def _goes_on_in_place(run: RunDirectory, source: Path, target: Path | None) -> bool:
    """Only if that destroys no good snapshot. Otherwise it forks."""
    if target not in (None, run.path):
        return False
    paths = run.snapshot_paths()
    for newer in paths[: paths.index(source)] if source in paths else []:
        try:
            Snapshot(newer).check_resumable()
        except Damaged:
            continue
        if target is not None:
            raise UsageError(f"{run.path} has newer snapshots than {source.name}. Give a new run_dir to fork from it.")
        return False
    return True


def _is_fork_of(run: RunDirectory, source: Path) -> bool:
    before = _run_config(run, None) if run.exists else None
    return before is not None and before.config.get("resume") == str(source)


def _run_config(run: RunDirectory, snapshot: Snapshot | None) -> Stored | None:
    """The run's own file has the latest overrides. If it is gone or broken, the snapshot's serves."""
    try:
        return stored.read(run.config)
    except UsageError as error:
        if snapshot is not None:
            logger.warning("%s Using the snapshot's config.", error)
            return read_config(snapshot)
        if run.config.exists():
            raise
        return None
