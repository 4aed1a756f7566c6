"""Running a sweep, and going on with one."""

import logging
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from rltrain.config import trust
from rltrain.config.compose import Composer
from rltrain.errors import Interrupted, TrainingError, UsageError, needing_extra
from rltrain.jobs.job import Job
from rltrain.jobs.messages import program
from rltrain.runs.console import Display
from rltrain.runs.directory import RunDirectory, locked_directory
from rltrain.sweeps import results, stored
from rltrain.sweeps.grid import SweepLine
from rltrain.sweeps.launching import Launcher
from rltrain.system.paths import absolute

logger = logging.getLogger(__name__)


def run_sweep(composer: Composer, words: Sequence[str]) -> None:
    line = SweepLine.parse(words)
    path = absolute(line.directory) if line.directory else RunDirectory.default_path("sweep")
    if RunDirectory(path).exists:
        raise UsageError(f"{path} holds a single run. Give the sweep a directory of its own.")
    with Display().active(), locked_directory(path, unique=not line.directory, in_use=stored.exists) as directory:
        launcher = Launcher(composer, line.hydra, directory)
        prepare = _study if launcher.sweeper["_target_"] == "rltrain.sweeps.tuning.Tuning" else _grid
        run = prepare(composer, line, launcher, directory)
        stored.write(directory, composer, words)
        try:
            run()
        except Interrupted as stop:
            is_needed = trust.is_needed(stored.foreign_code(composer, line), directory, stored.read(directory).identity)
            permission = " trust_code=true" if is_needed else ""
            logger.info("Stopped by %s; the jobs that were running have snapshots. To go on:", stop)
            logger.info("  %s resume=%s%s", program("rltrain", "rltrain"), shlex.quote(str(directory)), permission)
            raise


def resume_sweep(directory: Path, words: Sequence[str]) -> None:
    """Repeat its command. Any other `words` replace those with the same key."""
    sweep = stored.read(directory)
    new = {word.partition("=")[0]: word for word in words if not word.startswith("resume=")}
    earlier = [word for word in sweep.words if word.partition("=")[0] not in new]
    if new.get("trust_code", "").lower() != "trust_code=true":
        trust.require(stored.foreign_code(sweep.composer, SweepLine.parse(earlier)), directory, sweep.identity)
    run_sweep(sweep.composer, [*earlier, *new.values(), f"hydra.sweep.dir={directory}"])


def _study(composer: Composer, line: SweepLine, launcher: Launcher, directory: Path) -> Callable[[], None]:
    """Check everything, and give the call that runs it."""
    with needing_extra("tune", "hydra/sweeper=optuna"):
        from rltrain.sweeps.tuning import Search
    return Search(composer, line, launcher, directory).run


def _grid(composer: Composer, line: SweepLine, launcher: Launcher, directory: Path) -> Callable[[], None]:
    """Check everything, and give the call that runs it."""
    if launcher.sweeper.get("params") or not launcher.sweeper["_target_"].endswith("BasicSweeper"):
        raise UsageError("Give the values to sweep on the command line, with hydra/sweeper=basic or optuna.")
    jobs = line.jobs(composer, directory)
    return partial(_run_grid, launcher, jobs, launcher.unfinished(jobs), directory)


def _run_grid(launcher: Launcher, jobs: list[Job], pending: list[Job], directory: Path) -> None:
    logger.info("%d jobs, %d of them already finished, in %s", len(jobs), len(jobs) - len(pending), directory)
    endings = launcher.run(pending)
    results.report(jobs, directory)
    logger.info("The table is in %s", directory / "results.csv")
    failures = [f"\n  {job.run_dir.name}: {o.problem}" for job, o in zip(pending, endings, strict=True) if o.problem]
    if failures:
        raise TrainingError(f"{len(failures)} of {len(jobs)} jobs failed:{''.join(failures)}")
