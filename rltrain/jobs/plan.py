"""Deciding what a command means: a new run, the same run continued, or a fork."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rltrain.config import saved, trees, yaml_files
from rltrain.config.check import check
from rltrain.config.compose import Composer, resolve
from rltrain.config.overrides import Overrides
from rltrain.config.trees import Config
from rltrain.errors import UsageError
from rltrain.paths import absolute
from rltrain.runs import RunDirectory, Snapshot, snapshots
from rltrain.storage import Damaged

logger = logging.getLogger(__name__)

OPEN_ENDED_STEPS = 1_000_000  # The length of schedules in a run with no step budget.


@dataclass
class Plan:
    config: Config
    directory: RunDirectory  # Locked.
    snapshot: Snapshot | None  # Where training goes on from.


@contextlib.contextmanager
def make_plan(composer: Composer, given: Overrides) -> Iterator[Plan]:
    config = None if given.paths.get("resume") else resolve(composer.compose(given))
    source = given.paths["resume"] if config is None else config["resume"]
    with contextlib.ExitStack() as locks:
        if source:
            plan = _resumed(absolute(source), given, locks)
        else:
            plan = _commanded(check(config or {}), partial(composer.as_released, given), locks)
        plan.config["run_dir"] = str(plan.directory.path)
        yield plan


def read_config(snapshot: Snapshot) -> Config:
    return saved.parse(snapshot.read(snapshots.CONFIG), snapshot.path / snapshots.CONFIG)


def _commanded(config: Config, as_released: Callable[[str], list[Config]], locks: contextlib.ExitStack) -> Plan:
    """The command line gives the whole config."""
    directory = _claim(config, locks)
    snapshot = _newest(directory, directory.snapshot_paths(), config["trainer"]["snapshot_buffer"])
    before = _run_config(directory, snapshot)
    if before is not None:
        config = _nearest_version(config, as_released, directory.path, before, list(config))
    elif config["init_from"] is not None:
        source = snapshots.find_weights(absolute(config["init_from"]))
        config = _nearest_version(config, as_released, source.path, read_config(source), saved.WEIGHTS_NEED)
    if config["init_from"] is not None:
        config["init_from"] = str(absolute(config["init_from"]))
    _fix_schedules(config, before)
    if before is not None:
        saved.check_same_run(before, config, directory.path)
        if before.get("init_from") != config["init_from"]:
            raise UsageError(
                f"{directory.path} holds a run with init_from={before.get('init_from')}. Choose another run_dir."
            )
    if snapshot is not None:
        saved.check_resumable(read_config(snapshot), config)
    return Plan(config, directory, snapshot)


def _nearest_version(
    config: Config, as_released: Callable[[str], list[Config]], path: Path, stored: Config, keys: Sequence[str]
) -> Config:
    """What is stored in `path` may come from an earlier version of the preset, which then agrees better in `keys`."""

    def distance(version: Config) -> int:
        changed = saved.changes(stored, version).keys() - {"trainer.schedule_steps"}  # That is set later.
        return sum(trees.within(key, *keys) for key in changed)

    if not distance(config):
        return config
    nearest = min([config, *(check(resolve(version)) for version in as_released(config["preset"]))], key=distance)
    if nearest is not config:
        logger.info("%s needs the earlier version of the preset %s, so this run keeps it.", path, config["preset"])
    return nearest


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
    keep_buffer = not any(o.key_or_group == "trainer.snapshot_buffer" and o.value() is False for o in given.values)
    snapshot = _newest(run, snapshots.candidates(source), keep_buffer)
    if run is not None and source == run.path:
        before = _run_config(run, snapshot)
    else:
        before = read_config(snapshot) if snapshot else None
    if not before or (snapshot is None and not in_place):
        raise UsageError(f"{source} has no snapshot yet. Run its first command again.")
    config = check(saved.with_overrides(before, given, source))
    config["init_from"] = before.get("init_from")
    config["resume"] = before.get("resume") if in_place else str(source)
    _fix_schedules(config, before)
    if snapshot is not None:
        saved.check_resumable(read_config(snapshot), config)
    elif config["resume"] is not None:  # A fork that was killed before its own first snapshot.
        snapshot = _newest(None, snapshots.candidates(Path(config["resume"])), keep_buffer)
    if run is not None and in_place:
        return Plan(config, run, snapshot)
    directory = _claim(config, locks)
    if directory.config.exists() or directory.snapshot_paths():
        raise UsageError(f"{directory.path} already holds another run. Give the fork a new run_dir.")
    logger.info("Forking into a new run directory; %s stays as it is.", source)
    return Plan(config, directory, snapshot)


def _fix_schedules(config: Config, before: Config | None) -> None:
    """Their end is written down when a run starts, so that a larger budget later makes none of them jump back."""
    trainer = config["trainer"]
    earlier = before and before["trainer"].get("schedule_steps")
    trainer["schedule_steps"] = trainer["schedule_steps"] or earlier or trainer["total_steps"] or OPEN_ENDED_STEPS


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
    return before is not None and before.get("resume") == str(source)


def _run_config(run: RunDirectory, snapshot: Snapshot | None) -> Config | None:
    """The run's own file has the latest overrides. If it is gone or broken, the snapshot's serves."""
    try:
        return saved.parse(yaml_files.read_text(run.config).encode(), run.config)
    except UsageError as error:
        if snapshot is not None:
            logger.warning("%s Using the snapshot's config.", error)
            return read_config(snapshot)
        if run.config.exists():
            raise
        return None
