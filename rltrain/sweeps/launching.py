"""Checking jobs, and running them through the launcher that the command line chose."""

import contextlib
import logging
import os
import re
import signal
import threading
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import loky
from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus, setup_globals
from hydra.types import HydraContext, RunMode
from omegaconf import OmegaConf

from rltrain.config import experiments
from rltrain.config.compose import Composer
from rltrain.config.resolving import readable_errors
from rltrain.config.trees import Config
from rltrain.errors import Interrupted, UsageError, describe, did_you_mean, install_command
from rltrain.jobs.job import Job
from rltrain.jobs.running import check_job
from rltrain.sweeps.process import POLL_SECONDS, Exit, Task
from rltrain.system.imports import safe_children
from rltrain.system.links import refuse_links
from rltrain.system.signals import Signals

logger = logging.getLogger(__name__)

EXTRAS = {"submitit_slurm": "slurm", "submitit_local": "slurm", "ray": "ray"}


class Launcher:
    def __init__(self, composer: Composer, words: Sequence[str], directory: Path) -> None:
        """`words` are those for Hydra itself."""
        self._composer = composer
        self._directory = directory
        for group, _, name in (word.partition("=") for word in words):
            if group in ("hydra/launcher", "hydra/sweeper") and name not in (options := composer.options(group)):
                if name in EXTRAS:
                    raise UsageError(
                        f"{group}={name} needs the {EXTRAS[name]} extra. Run: {install_command(EXTRAS[name])}"
                    )
                raise UsageError(f"There is no {group}={name}.{did_you_mean(name, options)}")
        setup_globals()
        with readable_errors():
            self._config = composer.loader.load_configuration("sweep", list(words), RunMode.MULTIRUN)
            self._config.hydra.sweep.dir = str(directory).replace("${", r"\${")
            self.sweeper: Config = OmegaConf.to_container(self._config.hydra.sweeper, resolve=True)  # type: ignore[assignment]
        self.name = self._config.hydra.runtime.choices["hydra/launcher"]
        self._local = self.name in ("basic", "joblib")
        self._cores = 1  # The most that a job needs.
        self._warned = False

    def unfinished(self, jobs: Sequence[Job]) -> list[Job]:
        """Check every job as it would check itself, and give those that still have training to do."""
        found = []
        built = set()
        for job in jobs:
            refuse_links(path for path in (job.run_dir, *job.run_dir.parents) if self._directory in path.parents)
            if job.setting in built and _is_new_with_a_plain_seed(job):
                found.append(job)
                continue
            try:
                with experiments.expanded(self._composer, job.command) as words:
                    given = self._composer.parse(words)
                    checked = check_job(self._composer, given, build=job.setting not in built, here=self._local)
            except UsageError as error:
                raise UsageError(f"In the job {' '.join(job.setting) or job.run_dir.name}: {error}") from error
            if checked.warning and not self._warned:
                self._warned = True
                logger.warning("%s\nThe same holds for every job of this sweep that has begun.", checked.warning)
            if checked.cores is not None:
                found.append(job)
                built.add(job.setting)
                self._cores = max(self._cores, checked.cores)
        return found

    def run(self, jobs: Sequence[Job]) -> list[Exit]:
        """Raises `Interrupted` after a signal, once every running job has its snapshot."""
        if not jobs:
            return []
        config = self._config.copy()
        stop_file = self._directory / f".stop-{uuid.uuid4().hex}"
        if self.name == "joblib" and config.hydra.launcher.n_jobs == -1:  # Share out the cores.
            config.hydra.launcher.n_jobs = max(loky.cpu_count() // self._cores, 1)
        if self.name == "ray" and config.hydra.launcher.ray.init.get("address"):
            # The plugin would fill this in, and Ray refuses it when joining a cluster.
            OmegaConf.update(config, "hydra.launcher.ray.init.object_store_memory", None, force_add=True)
        task = Task(
            list(jobs), self._composer.flags(), stop_file, self.name != "basic", os.getpid() if self._local else None
        )
        context = HydraContext(self._composer.loader, Callbacks(config))
        launcher = Plugins.instance().instantiate_launcher(context, task, config)
        with _stopping_on_signals(stop_file), safe_children(), _each_loss_apart(self.name):
            try:
                returns = launcher.launch([[f"job={i}"] for i in range(len(jobs))], initial_job_idx=0)
            except Exception as error:
                failure = Exit(1, f"The launcher failed: {describe(error)}")
                return [Exit(0) if self._has_finished(job) else failure for job in jobs]
        return [_exit_of(result) for result in returns]

    def _has_finished(self, job: Job) -> bool:
        try:
            return not self.unfinished([job])
        except UsageError:
            return False


def _is_new_with_a_plain_seed(job: Job) -> bool:
    """Then it would pass any check that another seed of its setting has passed."""
    seeds = [word for word in job.words if word.startswith("seed=")]
    return all(re.fullmatch(r"seed=(0|[1-9]\d{0,17})", word) for word in seeds) and not job.run_dir.exists()


@contextlib.contextmanager
def _each_loss_apart(launcher: str) -> Iterator[None]:
    """Hydra's submitit launcher gives up at the first job that is lost, while the others are still running."""
    if not launcher.startswith("submitit"):
        yield
        return
    import submitit

    results = submitit.Job.results

    def results_or_loss(job: Any) -> list[Any]:
        try:
            return results(job)
        except Exception as error:
            loss = Exit(1, f"The scheduler lost job {job.job_id}: {describe(error)}")
            return [JobReturn(status=JobStatus.COMPLETED, _return_value=loss)]

    with mock.patch.object(submitit.Job, "results", results_or_loss):
        yield


def _exit_of(result: Any) -> Exit:
    return result.return_value if result.status == JobStatus.COMPLETED else Exit(1, describe(result._return_value))


@contextlib.contextmanager
def _stopping_on_signals(stop_file: Path) -> Iterator[None]:
    """A file reaches the jobs under every launcher, on other hosts too."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(POLL_SECONDS):
            if signals.received:
                stop_file.write_text(str(signals.received))
                return

    with Signals() as signals:
        signals.defer()
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
            if signals.received or stop_file.exists():
                number = signals.received or int(stop_file.read_text() or signal.SIGINT)
                stop_file.unlink(missing_ok=True)
                raise Interrupted(number)
