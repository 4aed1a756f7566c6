"""Running one job to its end."""

import contextlib
import logging
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rltrain.config import stored
from rltrain.config.compose import Composer
from rltrain.config.instantiate import build_group
from rltrain.config.overrides import Overrides
from rltrain.config.trees import Config
from rltrain.envs import EnvFailure
from rltrain.envs.making import fingerprint
from rltrain.errors import TrainingError, UsageError
from rltrain.jobs import execution, messages, startup
from rltrain.jobs.build import build_trainer, try_candidates
from rltrain.jobs.contest import Contest
from rltrain.jobs.plan import Plan, make_plan
from rltrain.kernels import choose_device
from rltrain.marks import Budget
from rltrain.runs.console import Display
from rltrain.system.ram import TooLarge
from rltrain.system.signals import Signals
from rltrain.trackers.relay import find_trackers
from rltrain.types import NO_ENV, State

logger = logging.getLogger(__name__)

_RUNNING = threading.RLock()


class Checked(NamedTuple):
    cores: int | None  # What the job needs, or None if it has finished.
    warning: str | None


def run_job(composer: Composer, given: Overrides, callbacks: Sequence[Any] = ()) -> tuple[Path, State]:
    """Gives the run's directory and its summary."""
    with one_at_a_time(), Signals() as signals, Display().active() as display, make_plan(composer, given) as plan:
        if plan.warning:
            logger.warning("%s", plan.warning)
        if _is_finished(plan):
            logger.info("The run in %s has already finished.", plan.directory.path)
            summary = plan.directory.read_summary()
            if summary["env_code"]:
                with contextlib.suppress(UsageError):  # The run stays readable without its env.
                    _notice_new_code(summary, _env_code(plan.config), "Its scores are those of the old code.")
            messages.suggest_next_steps(plan, summary)
        else:
            env_code = _env_code(plan.config)
            if plan.snapshot:
                before = plan.snapshot.state["recorder"]["summary"]
                _notice_new_code(before, env_code, "Its buffer and its scores so far are those of the old code.")
            try:
                Contest(plan, composer.surveys, signals, display, callbacks).run(env_code)
            except EnvFailure as error:
                raise TrainingError(f"Training could not start: {error}.") from error
        return plan.directory.path, plan.directory.read_summary()


@contextlib.contextmanager
def one_at_a_time() -> Iterator[None]:
    if not _RUNNING.acquire(blocking=False):
        raise UsageError(
            "Another thread of this process is already training or evaluating, and the two would change each other's "
            "random numbers and logs. Use a process for each run, or a sweep with hydra/launcher=joblib."
        )
    try:
        yield
    finally:
        _RUNNING.release()


def check_job(composer: Composer, given: Overrides, build: bool, here: bool) -> Checked:
    """Refuse what `run_job` would, without training.

    Without `build` only the config is checked, and a job that would choose its threads counts as having one.
    Unless the job will run `here`, this machine's limits do not count.
    """
    with make_plan(composer, given) as plan:
        if _is_finished(plan):
            return Checked(None, plan.warning)
        if here and plan.config["device"] != "auto":
            choose_device(plan.config["device"])
        threads = execution.given_threads(plan) or 1
        if build and plan.snapshot is None:
            try:
                try_candidates(plan.config, composer.surveys, list(plan.config["candidates"])[:-1])
                with build_trainer(plan.config, torch.device("cpu"), composer.surveys) as trainer:
                    find_trackers(trainer.settings.trackers)
                    startup.restore(trainer, plan)
                    threads = execution.choose_threads(plan, trainer.learner.agent)
            except TooLarge:
                if here:
                    raise
            except EnvFailure as error:
                raise UsageError(f"Training could not start: {error}.") from error
        return Checked(threads + plan.config["trainer"]["actors"], plan.warning)


def _env_code(config: Config) -> str | None:
    return None if config["env"]["id"] == NO_ENV else fingerprint.fingerprint(build_group(config, "env"))


def _notice_new_code(summary: State, env_code: str | None, effect: str) -> None:
    if fingerprint.differ(summary["env_code"], env_code):
        logger.warning(
            "The env's code has changed since this run trained. %s To start anew, use another run_dir.", effect
        )


def _is_finished(plan: Plan) -> bool:
    """Whether the run ended, under these budgets, and nothing of it needs repair."""
    snapshot = plan.snapshot
    directory = plan.directory
    return (
        snapshot is not None
        and [snapshot.path] == directory.snapshot_paths()[:1]
        and snapshot.state["trainer"]["reason"] is not None
        and directory.read_summary().get("status") == "finished"
        and not stored.changes(plan.snapshot_config, plan.config, within=plan.declared.keys(Budget))
    )
