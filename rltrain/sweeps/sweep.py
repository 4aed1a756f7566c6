"""Running a sweep, and going on with one."""

import contextlib
import json
import logging
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rltrain.config import overrides, saved
from rltrain.config.compose import Composer
from rltrain.errors import Interrupted, TrainingError, UsageError, needing_extra
from rltrain.jobs.job import program
from rltrain.paths import absolute
from rltrain.runs import Display, RunDirectory
from rltrain.runs.directory import locked_directory
from rltrain.storage import write_atomically
from rltrain.sweeps import results
from rltrain.sweeps.grid import SweepLine
from rltrain.sweeps.launching import Launcher

logger = logging.getLogger(__name__)

RECORD = "sweep.json"
HARMLESS_HYDRA_WORD = re.compile(r"(hydra/(launcher|sweeper)|hydra\.launcher\.n_jobs|hydra\.sweeper\.[a-z]\w*)=\w+")


def run_sweep(composer: Composer, words: Sequence[str]) -> None:
    line = SweepLine.parse(words, composer)
    path = absolute(line.directory) if line.directory else RunDirectory.default_path("sweep")
    with Display().active(), _claim(path, unique=not line.directory) as directory:
        launcher = Launcher(composer, line.hydra, directory)

        def begin() -> None:
            """Called once everything has been checked."""
            record = {
                "format": 1,
                "words": [w for w in words if w.partition("=")[0] not in ("hydra.sweep.dir", "run_dir")],
            }
            record |= {
                "config_dir": composer.config_dir and str(composer.config_dir),
                "config_name": composer.config_name,
            }
            write_atomically(directory / RECORD, json.dumps(record, indent=1).encode())

        try:
            if launcher.sweeper["_target_"] == "rltrain.sweeps.tuning.Tuning":
                _tune(composer, line, launcher, directory, begin)
            else:
                _run_grid(composer, line, launcher, directory, begin)
        except Interrupted as stop:
            trust = " trust_code=true" if _foreign_code(composer, line) else ""
            logger.info("Stopped by %s; the jobs that were running have snapshots. To go on:", stop)
            logger.info("  %s resume=%s%s", program("rltrain", "rltrain"), shlex.quote(str(directory)), trust)
            raise


def resume_sweep(directory: Path, words: Sequence[str]) -> None:
    """Repeat its command. Any other `words` replace those with the same key."""
    try:
        record = json.loads((directory / RECORD).read_bytes())
        if record["format"] > 1:
            raise UsageError(f"{directory} is from a newer rltrain. Upgrade rltrain.")
        stored, config_dir, config_name = [*map(str, record["words"])], record["config_dir"], str(record["config_name"])
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise UsageError(f"{directory / RECORD} is damaged. Run the sweep's first command again.") from error
    new = {word.partition("=")[0]: word for word in words if not word.startswith("resume=")}
    stored = [word for word in stored if word.partition("=")[0] not in new]
    composer = Composer(config_dir and Path(config_dir), config_name)
    if new.pop("trust_code", "").lower() != "trust_code=true":
        saved.require_trust(_foreign_code(composer, SweepLine.parse(stored, composer)), directory, "trust_code=true")
    run_sweep(composer, [*stored, *new.values(), f"hydra.sweep.dir={directory}"])


def _run_grid(
    composer: Composer, line: SweepLine, launcher: Launcher, directory: Path, begin: Callable[[], None]
) -> None:
    if launcher.sweeper.get("params") or not launcher.sweeper["_target_"].endswith("BasicSweeper"):
        raise UsageError("Give the values to sweep on the command line, with hydra/sweeper=basic or optuna.")
    jobs = line.jobs(composer, directory)
    pending = launcher.unfinished(jobs)
    begin()
    logger.info("%d jobs, %d of them already finished, in %s", len(jobs), len(jobs) - len(pending), directory)
    outcomes = launcher.run(pending)
    results.report(jobs, directory)
    logger.info("The table is in %s", directory / "results.csv")
    failures = [
        f"\n  {job.run_dir.name}: {outcome.error or 'It was stopped before its end.'}"
        for job, outcome in zip(pending, outcomes, strict=True)
        if outcome.status != 0
    ]
    if failures:
        raise TrainingError(f"{len(failures)} of {len(jobs)} jobs failed:{''.join(failures)}")


def _tune(composer: Composer, line: SweepLine, launcher: Launcher, directory: Path, begin: Callable[[], None]) -> None:
    with needing_extra("tune", "hydra/sweeper=optuna"):
        from rltrain.sweeps.tuning import Search
    search = Search(composer, line, launcher, directory)
    begin()
    search.run()


def _foreign_code(composer: Composer, line: SweepLine) -> list[str]:
    """A launcher's settings can hold shell commands, and a config directory anything, so those need trust too."""
    found = [f"the files in {composer.config_dir}"] if composer.config_dir else []
    found += [word for word in line.hydra if not HARMLESS_HYDRA_WORD.fullmatch(word)]
    swept = [word for key, o in line.swept.items() if not o.is_interval_sweep() for word in line.choices(key, composer)]
    for word in (*line.fixed, *swept):
        key, _, text = word.partition("=")
        if key not in overrides.PATH_KEYS:
            value = overrides.parse_word(word).value()
            found += saved.foreign_code({"word": {key.rpartition(".")[2].lstrip("+"): value}})
            found += (
                [word]
                if key.lstrip("+").split("@")[0].split(".")[0] == "env" and ":" in str(_env_id(key, value))
                else []
            )
        elif "${" in text:
            found.append(word)
    return found


def _env_id(key: str, value: object) -> object:
    return value.get("id") if isinstance(value, dict) else None if key.count(".") and not key.endswith(".id") else value


@contextlib.contextmanager
def _claim(path: Path, unique: bool) -> Iterator[Path]:
    if RunDirectory(path).exists:
        raise UsageError(f"{path} holds a single run. Give the sweep a directory of its own.")
    with locked_directory(path, unique, in_use=lambda folder: (folder / RECORD).exists()) as directory:
        yield directory
