"""Running one job to its end."""

import contextlib
import copy
import logging
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rltrain.config import own_runs, stored, trees, trust
from rltrain.config.compose import Composer
from rltrain.config.instantiate import build_group
from rltrain.config.overrides import INVOCATION, Overrides
from rltrain.config.trees import Config
from rltrain.envs import EnvFailure
from rltrain.envs.making import fingerprint
from rltrain.errors import Interrupted, TrainingError, UsageError
from rltrain.jobs import execution, messages, startup
from rltrain.jobs.build import build_trainer
from rltrain.jobs.plan import Plan, make_plan
from rltrain.kernels import choose_device
from rltrain.marks import Budget, Scores
from rltrain.measures import Objective
from rltrain.randomness import generators, seeds
from rltrain.runs.console import Display
from rltrain.runs.recorder import Description, Recorder
from rltrain.system.ram import TooLarge
from rltrain.system.signals import Signals
from rltrain.trackers.relay import find_trackers
from rltrain.training import Trainer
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
                with (
                    _torch_settings(plan.config),
                    execution.placed(plan) as placement,
                    build_trainer(
                        plan.config, placement.device, composer.surveys, bool(plan.snapshot), callbacks
                    ) as trainer,
                ):
                    _train(trainer, plan, signals, display, env_code, placement.reason)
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


def _train(
    trainer: Trainer, plan: Plan, signals: Signals, display: Display, env_code: str | None, why_there: str | None
) -> None:
    config = plan.config
    directory = plan.directory
    trackers = find_trackers(trainer.settings.trackers)
    trainer.view.config = copy.deepcopy(config)
    startup.restore(trainer, plan)
    backend, threads = execution.start_kernels(trainer, plan)
    trainer.collector.use_backend(backend)
    hparams = {key: value for key, value in trees.leaves(config) if not trees.within(key, *INVOCATION)}
    evaluator = trainer.monitor.evaluator
    facts = {"env_id": config["env"]["id"], "env_code": env_code, "renders": bool(evaluator and evaluator.renders)}
    about = Description(
        config_text=stored.Stored(config, plan.command).text(),
        hparams=hparams,
        spaces=trainer.learner.agent.spaces,
        keep_snapshots=trainer.settings.keep_snapshots,
        objective=Objective(trainer.settings.objective),
        named_metrics=evaluator.factory.metrics if evaluator else (),
        trackers=trackers,
        facts=facts | {"backend": backend, "threads": threads, "device": trainer.learner.agent.device.type},
    )
    new_task = plan.snapshot and stored.changes(plan.snapshot_config, config, within=plan.declared.keys(Scores))
    recorder = Recorder(directory, about, display, plan.snapshot)
    if new_task:
        trainer.view.evaluated([], {})
    signals.defer()
    try:
        own_runs.remember(directory.path, config, trust.foreign_code(config))
        recorder.open(stored.show(new_task or {}))
        display.log_to(directory.path / "train.log")
        panel = messages.facts(plan, trainer, backend, threads)
        display.panel(panel | ({"device": f"{trainer.learner.agent.device}, because {why_there}"} if why_there else {}))
        if trainer.settings.warmup_steps >= (trainer.settings.total_steps or float("inf")):
            logger.warning("trainer.total_steps ends the run within trainer.warmup_steps, before any update.")
        with signals.when_slow(lambda name: messages.waiting(name, trainer)):
            trainer.run(recorder, signals)
        stopped_by = None if trainer.reason else Interrupted(signals.received or 0)
        trainer.end(recorder, "interrupted" if stopped_by else "finished", trainer.reason or str(stopped_by))
    except (Exception, SystemExit) as error:
        message = f"Training stopped at step {messages.present_step(trainer)}: {messages.cause(error)}."
        logger.debug("%s", message, exc_info=True)
        with contextlib.suppress(Exception):  # The first failure is the one to report.
            trainer.end(recorder, "failed", message)
        if isinstance(error, SystemExit):  # A callback's own choice.
            raise
        raise TrainingError(f"{message} {messages.what_is_kept(plan, error)}") from error
    display.end_progress()
    if stopped_by:
        logger.info("Stopped by %s at step %s, with a snapshot. To go on:", stopped_by, f"{trainer.clock.steps:,}")
        logger.info("  %s", messages.resume_command(plan))
        raise stopped_by
    steps = f"{trainer.clock.steps:,}"
    seconds = trainer.watch.train_seconds
    logger.info(
        "Finished by %s, after %s steps in %.0f s. The run is in %s", trainer.reason, steps, seconds, directory.path
    )
    messages.tell_scores(recorder.summary)
    messages.suggest_next_steps(plan, recorder.summary)
    if signals.received:  # It came too late to stop this run, but a sweep or a script must still hear of it.
        raise Interrupted(signals.received)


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


@contextlib.contextmanager
def _torch_settings(config: Config) -> Iterator[None]:
    """Optimizer moments decay into denormal numbers, which are many times slower, so those are flushed to zero."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)  # Until the backend is known.
    torch.set_flush_denormal(True)
    try:
        with generators.seeded(seeds.integer(config["seed"], seeds.Stream.TORCH)):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
