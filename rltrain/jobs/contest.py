"""Training a run's candidates, each in its turn, as one run: one directory, one count of steps and one budget.

Most runs have one candidate. Once each has had its steps, any that remain of the budget go to the winner.
"""

import contextlib
import copy
import dataclasses
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from rltrain.archives import write_atomically
from rltrain.config import candidates, own_runs, stored, trees, trust, yaml_files
from rltrain.config.overrides import INVOCATION, PATH_KEYS
from rltrain.config.surveys import Surveys
from rltrain.errors import Interrupted, TrainingError
from rltrain.games.trainer import GameTrainer
from rltrain.jobs import accounts, execution, messages, startup
from rltrain.jobs.build import build_trainer, try_candidates
from rltrain.jobs.games.findings import about_game
from rltrain.jobs.games.verdict import GameJudge
from rltrain.jobs.plan import Plan
from rltrain.jobs.verdict import Judge
from rltrain.marks import Scores
from rltrain.measures import Objective
from rltrain.randomness import generators, seeds
from rltrain.runs.console import Display
from rltrain.runs.recorder import Description, Recorder
from rltrain.runs.turns import Turns
from rltrain.system.signals import Signals
from rltrain.trackers.relay import find_trackers
from rltrain.training import Trainer
from rltrain.training.evaluation import Abandoned
from rltrain.types import State

logger = logging.getLogger(__name__)


class Contest:
    def __init__(
        self, plan: Plan, surveys: Surveys, signals: Signals, display: Display, callbacks: Sequence[Any]
    ) -> None:
        self._plan = plan
        self._surveys = surveys
        self._signals = signals
        self._display = display
        self._callbacks = callbacks
        self._order: list[str] = list(plan.config["candidates"])
        first = Turns(next(iter(self._order), None))
        self._turns = Turns.of(plan.snapshot.state["recorder"]["turns"]) if plan.snapshot else first
        self._following: str | None = None  # Who goes on after this turn, if anyone does.

    def run(self, env_code: str | None) -> None:
        """Raises `Interrupted` after a signal, and `TrainingError` for a failure once the run has begun."""
        plan = self._plan
        self._surveys.trained_on = source.spaces if (source := plan.source) else None
        try_candidates(plan.config, self._surveys, [x for x in self._order if x != self._turns.current])
        with contextlib.ExitStack() as turn:
            self._begin(turn, env_code)
            try:
                self._open()
                self._take_turn()
                while self._following is not None and self._trainer.reason and not self._signals.received:
                    self._hand_on(self._following, turn)
                    self._take_turn()
                reason = None if self._following else self._trainer.reason
                stopped_by = None if reason else Interrupted(self._signals.received or 0)
                self._trainer.end(
                    self._recorder, "interrupted" if stopped_by else "finished", reason or str(stopped_by)
                )
            except (Exception, SystemExit) as error:
                message = f"Training stopped at step {messages.present_step(self._trainer)}: {messages.cause(error)}."
                logger.debug("%s", message, exc_info=True)
                with contextlib.suppress(Exception):  # The first failure is the one to report.
                    self._trainer.end(self._recorder, "failed", message)
                if isinstance(error, SystemExit):  # A callback's own choice.
                    raise
                raise TrainingError(f"{message} {messages.what_is_kept(plan, error)}") from error
        self._display.end_progress()
        summary = self._recorder.summary
        if stopped_by:
            messages.tell_stop(plan, summary, stopped_by)
            raise stopped_by
        if summary["chosen"]:
            self._display.panel(accounts.panel(summary))
        messages.tell_end(plan, summary)
        if self._signals.received:  # It came too late to stop this run, but a sweep or a script must still hear of it.
            raise Interrupted(self._signals.received)

    def _begin(self, turn: contextlib.ExitStack, env_code: str | None) -> None:
        """All that may still refuse the run. Nothing is written yet."""
        plan = self._plan
        own = plan.of_candidate(self._turns.current, resumes=True)
        trainer = self._trainer = self._build(own, turn, self._callbacks)
        trainer.settings = dataclasses.replace(trainer.settings, total_steps=plan.config["trainer"]["total_steps"])
        trackers = find_trackers(trainer.settings.trackers)
        startup.restore(trainer, own)
        for line in stored.show(stored.changes(plan.snapshot_config, plan.config)) if plan.snapshot else ():
            logger.info("Changed %s", line)
        evaluator = trainer.monitor.evaluator
        facts = {"env_id": plan.config["env"]["id"], "env_code": env_code, "game": about_game(trainer.spaces)}
        about = Description(
            config_text=stored.Stored(plan.config, plan.command).text(),
            hparams={
                key: x for key, x in trees.leaves(plan.config) if not trees.within(key, "candidates", *INVOCATION)
            },
            spaces=trainer.spaces,
            keep_snapshots=trainer.settings.keep_snapshots,
            objective=Objective(trainer.settings.objective),
            limits=trainer.limits,
            named_metrics=evaluator.factory.metrics if evaluator else (),
            trackers=trackers,
            facts=facts | {"renders": bool(evaluator and evaluator.renders)} | self._start_kernels(own),
            ranking_episodes=evaluator.episodes // 2 if evaluator and evaluator.is_hardware else None,
        )
        self._recorder = Recorder(plan.directory, about, self._display, plan.snapshot, self._turns)
        self._signals.defer()

    def _open(self) -> None:
        plan = self._plan
        trainer = self._trainer
        new_task = plan.snapshot and stored.changes(plan.snapshot_config, plan.config, plan.declared.keys(Scores))
        if new_task:
            trainer.view.evaluated([], {})
        own_runs.remember(plan.directory.path, plan.config, trust.foreign_code(plan.config))
        self._recorder.open(stored.show(new_task or {}))
        self._display.log_to(plan.directory.path / "train.log")
        self._display.panel(messages.facts(plan, trainer, self._recorder.summary, self._why_there))
        if trainer.settings.warmup_steps >= (trainer.settings.total_steps or float("inf")):
            logger.warning("trainer.total_steps ends the run within trainer.warmup_steps, before any update.")

    def _build(self, own: Plan, turn: contextlib.ExitStack, callbacks: Sequence[Any]) -> Trainer:
        turn.enter_context(_torch_settings(own.config["seed"]))
        placement = turn.enter_context(execution.placed(own))
        self._why_there = placement.reason
        begun = bool(self._plan.snapshot or self._turns.taken)
        return turn.enter_context(build_trainer(own.config, placement.device, self._surveys, begun, callbacks))

    def _start_kernels(self, own: Plan) -> State:
        trainer = self._trainer
        trainer.view.config = copy.deepcopy(own.config)
        backend, threads = execution.start_kernels(trainer, own)
        trainer.collector.use_backend(backend)
        trainer.callbacks.afterwards = execution.guard(list(trainer.learners.values()), backend, self._fall_back)
        return {"backend": backend, "threads": threads, "device": trainer.learner.agent.device.type}

    def _fall_back(self) -> None:
        self._trainer.callbacks.afterwards = None
        self._recorder.describe_backend({"backend": "eager"})

    def _hand_on(self, name: str, turn: contextlib.ExitStack) -> None:
        turns = self._turns
        if name == turns.current:
            return
        before = self._trainer
        if turns.winner is None:
            turns.shelf[str(turns.current)] = startup.shelved(before)
        turn.close()
        own = self._plan.of_candidate(name, resumes=False)
        own.config["trainer"]["callbacks"] = []  # It takes over those that there are.
        trainer = self._build(own, turn, [])
        own.config["trainer"]["callbacks"] = self._plan.config["trainer"]["callbacks"]
        if name in turns.shelf:
            startup.unshelve(trainer, turns.shelf.pop(name))
        else:
            trainer.collector.start()
        trainer.follow(before)
        self._trainer = trainer
        self._note_turn(name)
        self._recorder.describe_backend(self._start_kernels(own))

    def _note_turn(self, name: str) -> None:
        clock = self._trainer.clock
        self._turns.current = name
        self._turns.taken[name] = {"steps": clock.steps, "start": clock.run_steps}
        self._recorder.scalars({"candidate": self._order.index(name) + 1}, clock.run_steps)

    def _take_turn(self) -> None:
        trainer = self._trainer
        turns = self._turns
        self._following = None
        if (name := turns.current) is not None:
            if not turns.taken:
                self._note_turn(name)
            self._limit(name)
            if not trainer.until.spent(trainer.clock, trainer.watch.seconds, None):
                logger.info("%s", messages.turn(self._plan, name, trainer, goes_on=name == turns.winner))
        with self._signals.when_slow(lambda signal: messages.waiting(signal, trainer)):
            trainer.run(self._recorder, self._signals, self._conclude)

    def _limit(self, name: str) -> None:
        """A candidate has its own steps, and the same share of any limit on the minutes."""
        trainer = self._trainer
        whole = self._plan.config["trainer"]
        trainer.until = trainer.settings = dataclasses.replace(trainer.settings, total_steps=whole["total_steps"])
        if name == self._turns.winner:
            return
        own = [candidates.config_of(self._plan.config, x)["trainer"]["total_steps"] for x in self._order]
        place = self._order.index(name)
        steps = trainer.clock.earlier["steps"] + (0 if self._turns.winner else own[place])
        minutes = whole["max_minutes"] and whole["max_minutes"] * sum(own[: place + 1]) / sum(own)
        trainer.until = dataclasses.replace(
            trainer.settings, total_steps=min(steps, whole["total_steps"] or steps), max_minutes=minutes
        )

    def _conclude(self) -> bool:
        """After a turn. Says whether it got to its end before any signal."""
        trainer = self._trainer
        turns = self._turns
        name = turns.current
        clock, seconds = trainer.clock, trainer.watch.seconds
        goes_on = not (trainer.view.stopping or trainer.settings.spent(clock, seconds, trainer.valid_return))
        waiting = [other for other in self._order if other not in turns.taken]
        if name is not None:
            turns.taken[name] |= {"steps": clock.steps, "end": clock.run_steps, "prices": trainer.learner.prices}
        if goes_on and (waiting or turns.winner):
            self._following = turns.winner or waiting[0]
            return True
        shortlist = self._recorder.shortlist
        if not (shortlist.chooses and any(kept.returns for kept in shortlist.kept) and trainer.settings.eval_episodes):
            self._following = turns.winner = name if goes_on else None
            return True
        judge: Judge | GameJudge
        if isinstance(trainer, GameTrainer):
            judge = GameJudge(trainer, self._recorder, lambda: self._signals.received)
        else:
            judge = Judge(self._plan.config, trainer, self._recorder, lambda: self._signals.received)
        try:
            chosen = judge.choose()
            if not goes_on:
                judge.conclude(chosen)
        except Abandoned:
            return False
        if (winner := chosen.kept.candidate) is not None:
            self._write_winner(winner)
            is_whole = goes_on or clock.steps >= self._plan.config["candidates"][name]["trainer"]["total_steps"]
            if turns.winner is None and not waiting and is_whole:
                turns.winner = winner
                turns.shelf = {other: state for other, state in turns.shelf.items() if other == winner}
            self._following = winner if goes_on else None
        return True

    def _write_winner(self, name: str) -> None:
        config = candidates.config_of(self._plan.config, name) | dict.fromkeys(PATH_KEYS) | {"trust_code": False}
        self._plan.directory.winner.mkdir(exist_ok=True)
        write_atomically(self._plan.directory.winner / "config.yaml", yaml_files.dump(config).encode())


@contextlib.contextmanager
def _torch_settings(seed: int) -> Iterator[None]:
    """Optimizer moments decay into denormal numbers, which are many times slower, so those are flushed to zero."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)  # Until the backend is known.
    torch.set_flush_denormal(True)
    try:
        with generators.seeded(seeds.integer(seed, seeds.Stream.TORCH)):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
