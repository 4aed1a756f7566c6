"""A search with Optuna. Trials train in stages, which exact resume makes free, and are pruned between stages."""

import json
import logging
import shlex
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import optuna
from hydra.core.override_parser.types import IntervalSweep, RangeSweep
from optuna import distributions
from optuna.trial import TrialState
from sqlalchemy import URL

from rltrain.config import yaml_files
from rltrain.config.check import check, check_part
from rltrain.config.compose import Composer, resolve
from rltrain.config.overrides import PATH_KEYS
from rltrain.config.trees import Config
from rltrain.errors import TrainingError, UsageError
from rltrain.jobs.messages import program
from rltrain.ranges import Count, PositiveInt
from rltrain.storage import write_atomically
from rltrain.sweeps.grid import Job, SweepLine
from rltrain.sweeps.launching import Launcher
from rltrain.sweeps.results import final_returns
from rltrain.tables import print_table, write_csv

logger = logging.getLogger(__name__)

STAGES = (0.25, 0.5, 1.0)  # Shares of trainer.total_steps.
FIRST_FRESH_SEED = 1000


@dataclass(frozen=True, kw_only=True)
class Tuning:
    n_trials: PositiveInt
    n_jobs: PositiveInt
    seeds: PositiveInt
    confirm_seeds: PositiveInt
    prune_after: Count
    sampler_seed: Count


class Search:
    def __init__(self, composer: Composer, line: SweepLine, launcher: Launcher, directory: Path) -> None:
        self._composer, self._launcher, self._directory = composer, launcher, directory
        settings = check_part("hydra.sweeper", launcher.sweeper)
        self._settings = Tuning(**{key: value for key, value in settings.items() if key != "_target_"})
        self._fixed = [word for word in line.fixed if not word.startswith("seed=")]
        listed = line.choices("seed", composer) if "seed" in line.swept else sorted(set(line.fixed) - set(self._fixed))
        self._seeds = listed or [f"seed={n + 1}" for n in range(self._settings.seeds)]
        self._space = {key: _distribution(line, key, composer) for key in line.swept if key != "seed"}
        if not self._space:
            raise UsageError("There is nothing to tune. Give a range, as in agent.lr='tag(log,interval(1e-4,1e-2))'.")
        if self._space.keys() & {"env", "env.id"}:
            raise UsageError("Returns of different envs cannot be compared. Tune on one env at a time.")
        self._check_extremes()
        self._study = self._open_study()

    def run(self) -> None:
        settings, study = self._settings, self._study
        while True:
            running = [optuna.Trial(study, trial._trial_id) for trial in study.get_trials(states=[TrialState.RUNNING])]
            while len(running) < settings.n_jobs and len(study.trials) < settings.n_trials:
                running.append(study.ask())
            if not running:
                break
            for trial in running:  # Seeded by its number, so that a resumed study does not repeat its first draws.
                study.sampler = optuna.samplers.TPESampler(
                    seed=settings.sampler_seed * 100_003 + trial.number, constant_liar=True
                )
                for key, distribution in self._space.items():
                    trial._suggest(key, distribution)
            self._run_trials(study, running)
        self._conclude(study)

    def _open_study(self) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        prune_after = self._settings.prune_after
        study = optuna.create_study(
            storage=URL.create("sqlite", database=str(self._directory / "study.db")).render_as_string(),
            study_name="rltrain",
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(prune_after) if prune_after else optuna.pruners.NopPruner(),
            load_if_exists=True,
        )
        definition = json.dumps(
            [sorted(self._fixed), self._seeds, {key: repr(d) for key, d in sorted(self._space.items())}]
        )
        if study.user_attrs.get("definition", definition) != definition:
            raise UsageError(
                f"{self._directory} holds a study of other settings or ranges. Choose another hydra.sweep.dir."
            )
        study.set_user_attr("definition", definition)
        return study

    def _run_trials(self, study: optuna.Study, trials: list[optuna.Trial]) -> None:
        for stage, share in enumerate(STAGES):
            if share < 1 and not self._settings.prune_after:
                continue
            due = [t for t in trials if share == 1 or stage not in study.trials[t.number].intermediate_values]
            jobs: dict[optuna.Trial, list[Job]] = {}
            pending, errors = [], {}
            for trial in due:
                try:
                    jobs[trial] = self._jobs(trial.params, f"trial-{trial.number:03d}", self._seeds, share)
                    pending += self._launcher.unfinished(jobs[trial])
                except UsageError as error:
                    errors[trial] = str(error)
            outcomes = dict(zip(pending, self._launcher.run(pending), strict=True))
            for trial in due:
                own = jobs.get(trial, [])
                problems = [errors.get(trial), *(outcomes[job].problem for job in own if job in outcomes)]
                if self._judge(study, trial, stage, own, next(filter(None, problems), None)):
                    trials.remove(trial)

    def _judge(self, study: optuna.Study, trial: optuna.Trial, stage: int, jobs: list[Job], error: str | None) -> bool:
        """Tell the study how a stage went. Says whether the trial is over."""
        name = f"Trial {trial.number} ({' '.join(_words(trial.params))})"
        if error is not None:
            logger.warning("%s failed. %s", name, error)
            study.tell(trial, state=TrialState.FAIL)
            return True
        score = statistics.fmean(final_returns(jobs))
        if STAGES[stage] == 1:
            logger.info("%s scored %.1f.", name, score)
            study.tell(trial, score)
            return True
        trial.report(score, stage)
        if pruned := trial.should_prune():
            logger.info("%s was pruned at %.0f%% of its steps, with %.1f.", name, 100 * STAGES[stage], score)
            study.tell(trial, state=TrialState.PRUNED)
        return pruned

    def _conclude(self, study: optuna.Study) -> None:
        trials = sorted(study.trials, key=lambda t: (t.state != TrialState.COMPLETE, t.value is None, -(t.value or 0)))
        rows = [
            {"trial": t.number, "state": t.state.name.lower(), "setting": " ".join(_words(t.params)), "score": t.value}
            for t in trials
        ]
        write_csv(self._directory / "results.csv", rows)
        print_table(rows)
        best = trials[0]
        if best.state != TrialState.COMPLETE:
            raise TrainingError("No trial finished. Their errors are above, and in each run's train.log.")
        first = max(FIRST_FRESH_SEED, *(int(float(word.partition("=")[2])) + 1 for word in self._seeds))
        fresh = [f"seed={first + n}" for n in range(self._settings.confirm_seeds)]
        jobs = self._jobs(best.params, f"winner-{best.number:03d}", fresh)
        failures = [o.problem for o in self._launcher.run(self._launcher.unfinished(jobs)) if o.problem]
        returns = final_returns(jobs)
        summary = f"Trial {best.number} scored {best.value:.1f} in the search, which flatters it. On fresh seeds: "
        summary += ", ".join(f"{value:.1f}" for value in returns) + (
            f"; mean {statistics.fmean(returns):.1f}." if returns else ""
        )
        config = self._config(_words(best.params)) | dict.fromkeys(PATH_KEYS)
        write_atomically(self._directory / "best.yaml", f"# {summary}\n{yaml_files.dump(config)}".encode())
        command = f"{program('rltrain', 'rltrain')} --config-dir {shlex.quote(str(self._directory))} --config-name best"
        logger.info("%s To train with it:\n  %s", summary, command)
        if failures:
            raise TrainingError(f"The winner failed on {len(failures)} of {len(fresh)} fresh seeds. {failures[0]}")

    def _jobs(self, params: dict[str, object], folder: str, seeds: Sequence[str], share: float = 1.0) -> list[Job]:
        setting = _words(params)
        trainer, budget = self._config(setting)["trainer"], []
        if total := trainer["total_steps"]:
            budget = [f"trainer.total_steps={max(round(total * share), 1)}"]
            budget += [f"trainer.schedule_steps={trainer['schedule_steps'] or total}"]
        return [
            Job((*self._fixed, *setting, *budget, seed), setting, self._directory / folder / seed) for seed in seeds
        ]

    def _config(self, words: Sequence[str]) -> Config:
        config = check(resolve(self._composer.compose(self._composer.parse([*self._fixed, *words]))))
        if not config["trainer"]["eval_episodes"]:
            raise UsageError("Trials are scored by their evaluations. Set trainer.eval_episodes above 0.")
        return config

    def _check_extremes(self) -> None:
        """Both ends of each range and every choice, one at a time, with the other settings at their first."""
        ends = {key: getattr(d, "choices", None) or (d.low, d.high) for key, d in self._space.items()}  # type: ignore[attr-defined]
        first = {key: values[0] for key, values in ends.items()}
        for params in [first] + [first | {key: value} for key, values in ends.items() for value in values[1:]]:
            self._launcher.unfinished(self._jobs(params, "unused", self._seeds[:1]))


def _words(params: dict[str, object]) -> tuple[str, ...]:
    return tuple(f"{key}={value}" for key, value in params.items())


def _distribution(line: SweepLine, key: str, composer: Composer) -> distributions.BaseDistribution:
    sweep = line.swept[key].value()
    try:
        if isinstance(sweep, IntervalSweep):
            whole = isinstance(sweep.start, int) and isinstance(sweep.end, int)
            kind = distributions.IntDistribution if whole else distributions.FloatDistribution
            return kind(sweep.start, sweep.end, log="log" in sweep.tags)  # type: ignore[arg-type]
        if isinstance(sweep, RangeSweep) and all(isinstance(x, int) for x in (sweep.start, sweep.stop, sweep.step)):
            values = list(sweep.range())
            return distributions.IntDistribution(min(values), max(values), step=abs(sweep.step))  # type: ignore[arg-type]
    except ValueError as error:
        raise UsageError(f"{line.swept[key].input_line} is not a range that can be searched: {error}") from error
    return distributions.CategoricalDistribution([word.partition("=")[2] for word in line.choices(key, composer)])
