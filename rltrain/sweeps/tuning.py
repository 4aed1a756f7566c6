"""A search with Optuna. Trials train in stages, which exact resume makes free, and are pruned between stages."""

import json
import logging
import shlex
import statistics
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import optuna
from annotated_types import Le
from hydra.core.override_parser.types import IntervalSweep, RangeSweep
from optuna import distributions
from optuna.trial import TrialState
from sqlalchemy import URL

from rltrain.archives import write_atomically
from rltrain.config import experiments, stored, trees, yaml_files
from rltrain.config.check import check, check_part
from rltrain.config.compose import Composer
from rltrain.config.overrides import PATH_KEYS
from rltrain.config.resolving import resolve
from rltrain.config.trees import Config
from rltrain.errors import TrainingError, UsageError
from rltrain.jobs.job import Job
from rltrain.jobs.messages import program
from rltrain.marks.ranges import Count, PositiveInt
from rltrain.measures import Objective, limits
from rltrain.reports.tables import print_table, write_csv
from rltrain.runs import upgrade
from rltrain.runs.directory import RunDirectory
from rltrain.sweeps.grid import MOST_JOBS, SweepLine, directory_name
from rltrain.sweeps.launching import Launcher
from rltrain.sweeps.results import final_scores, worst_shortfall
from rltrain.sweeps.stored import grants_trust
from rltrain.system.links import detach, refuse_links
from rltrain.text.figures import figure

logger = logging.getLogger(__name__)

STAGES = (0.25, 0.5, 1.0)  # Shares of trainer.total_steps.
FIRST_FRESH_SEED = 1000
STUDY_NAME = "rltrain"


@dataclass(frozen=True, kw_only=True)
class Tuning:
    n_trials: PositiveInt
    n_jobs: PositiveInt
    seeds: Annotated[PositiveInt, Le(MOST_JOBS)]
    confirm_seeds: Annotated[PositiveInt, Le(MOST_JOBS)]
    prune_after: Count
    sampler_seed: Count


class Search:
    def __init__(self, composer: Composer, line: SweepLine, launcher: Launcher, directory: Path) -> None:
        self._composer = composer
        self._launcher = launcher
        self._directory = directory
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
        if "trainer.objective" in self._space:
            raise UsageError("Trials with different objectives cannot be compared. Give one trainer.objective.")
        if any(trees.within(key, limits.KEY) for key in self._space):
            raise UsageError("The loosest limit would always win. Give one, or sweep over it without hydra/sweeper=.")
        self._check_extremes()
        first = self._config(_words(self._extremes()[0]))
        self._objective = Objective(first["trainer"]["objective"])
        self._has_limits = bool(limits.of_config(first))
        refuse_links(directory.glob("study.db*"))
        for path in list(directory.glob("study.db*")):
            detach(path)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._storage = optuna.storages.RDBStorage(
            URL.create("sqlite", database=str(directory / "study.db")).render_as_string()
        )
        self._study = self._open_study()

    def run(self) -> None:
        settings = self._settings
        study = self._study
        while True:
            running = [self._reopen(trial.number) for trial in study.get_trials(states=[TrialState.RUNNING])]
            while len(running) < settings.n_jobs and len(study.trials) < settings.n_trials:
                running.append(study.ask())
            if not running:
                break
            for trial in running:  # Seeded by its number, so that a resumed study does not repeat its first draws.
                with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
                    study.sampler = optuna.samplers.TPESampler(
                        seed=settings.sampler_seed * 100_003 + trial.number,
                        constant_liar=True,
                        constraints_func=(lambda done: [_shortfall(done)]) if self._has_limits else None,
                    )
                for key, distribution in self._space.items():
                    _suggest(trial, key, distribution)
            self._run_trials(study, running)
        self._conclude(study)

    def _reopen(self, number: int) -> optuna.Trial:
        """A trial that was in flight when the study stopped."""
        study_id = self._storage.get_study_id_from_name(STUDY_NAME)
        return optuna.Trial(self._study, self._storage.get_trial_id_from_study_id_trial_number(study_id, number))

    def _open_study(self) -> optuna.Study:
        prune_after = self._settings.prune_after
        study = optuna.create_study(
            storage=self._storage,
            study_name=STUDY_NAME,
            direction="maximize" if self._objective.sign > 0 else "minimize",
            pruner=optuna.pruners.MedianPruner(prune_after) if prune_after else optuna.pruners.NopPruner(),
            load_if_exists=True,
        )
        ranges = {key: repr(distribution) for key, distribution in sorted(self._space.items())}
        definition = [[word for word in sorted(self._fixed) if not grants_trust(word)], self._seeds, ranges]
        fixed, *rest = json.loads(study.user_attrs.get("definition") or json.dumps(definition))
        # A trial's values become the words of a command, so they must be ones that this search could have drawn.
        drawn = all(self._space.get(key) == d for trial in study.trials for key, d in trial.distributions.items())
        if [upgrade.study_words(fixed, self._fixed, self._directory), *rest] != definition or not drawn:
            raise UsageError(
                f"{self._directory} holds a study of other settings or ranges. Choose another hydra.sweep.dir."
            )
        study.set_user_attr("definition", json.dumps(definition))
        return study

    def _run_trials(self, study: optuna.Study, trials: list[optuna.Trial]) -> None:
        for stage, share in enumerate(STAGES):
            if share < 1 and not self._settings.prune_after:
                continue
            due = [t for t in trials if share == 1 or stage not in study.trials[t.number].intermediate_values]
            jobs: dict[optuna.Trial, list[Job]] = {}
            pending = []
            errors = {}
            for trial in due:
                try:
                    folder = f"trial-{trial.number:03d}"
                    if "budget" not in trial.user_attrs:  # So that no later preset can change it between stages.
                        trial.set_user_attr("budget", self._budget(trial.params, folder, self._seeds))
                    stage_budget = _budget_words(trial.user_attrs["budget"], share)
                    jobs[trial] = self._jobs(trial.params, folder, self._seeds, stage_budget)
                    pending += self._launcher.unfinished(jobs[trial])
                except UsageError as error:
                    errors[trial] = str(error)
            endings = dict(zip(pending, self._launcher.run(pending), strict=True))
            for trial in due:
                own = jobs.get(trial, [])
                problems = [errors.get(trial), *(endings[job].problem for job in own if job in endings)]
                if self._judge(study, trial, stage, own, next(filter(None, problems), None)):
                    trials.remove(trial)

    def _judge(self, study: optuna.Study, trial: optuna.Trial, stage: int, jobs: list[Job], error: str | None) -> bool:
        """Tell the study how a stage went. Says whether the trial is over."""
        name = f"Trial {trial.number} ({' '.join(_words(trial.params))})"
        scores = final_scores(jobs, self._objective.sign)
        if error is None and len(scores) < len(jobs):
            if STAGES[stage] < 1:  # It may yet get that far.
                return False
            error = f"Its last evaluation had no {self._objective.name}, or its env often failed."
        if error is not None:
            logger.warning("%s failed. %s", name, error)
            study.tell(trial, state=TrialState.FAIL)
            return True
        score = statistics.fmean(scores)
        if self._has_limits:
            trial.set_user_attr("shortfall", worst_shortfall(jobs))
        if STAGES[stage] == 1:
            logger.info("%s scored %s%s.", name, figure(score), ", but missed its limits" * bool(_shortfall(trial)))
            study.tell(trial, score)
            return True
        if _shortfall(trial):  # Its score says nothing of what it will earn within them.
            return False
        trial.report(score, stage)
        if pruned := trial.should_prune():
            logger.info("%s was pruned at %.0f%% of its steps, with %s.", name, 100 * STAGES[stage], figure(score))
            study.tell(trial, state=TrialState.PRUNED)
        return pruned

    def _conclude(self, study: optuna.Study) -> None:
        merit = self._objective.merit
        trials = sorted(study.trials, key=lambda t: (t.state != TrialState.COMPLETE, _shortfall(t), -merit(t.value)))
        rows = [
            {"trial": t.number, "state": t.state.name.lower(), "setting": " ".join(_words(t.params)), "score": t.value}
            | ({"limits_met": t.value is not None and not _shortfall(t)} if self._has_limits else {})
            for t in trials
        ]
        write_csv(self._directory / "results.csv", rows)
        print_table(rows, key="trial")
        best = trials[0]
        if best.state != TrialState.COMPLETE:
            raise TrainingError("No trial finished. Their errors are above, and in each run's train.log.")
        first = max(FIRST_FRESH_SEED, *(int(float(word.partition("=")[2])) + 1 for word in self._seeds))
        fresh = [f"seed={first + n}" for n in range(self._settings.confirm_seeds)]
        folder = f"winner-{best.number:03d}"
        jobs = self._jobs(best.params, folder, fresh, _budget_words(self._budget(best.params, folder, fresh)))
        failures = [o.problem for o in self._launcher.run(self._launcher.unfinished(jobs)) if o.problem]
        scores = final_scores(jobs, self._objective.sign)
        summary = (
            f"Trial {best.number} scored {figure(best.value or 0)} in the search, which flatters it. On fresh seeds: "
        )
        summary += ", ".join(map(figure, scores)) + (f"; mean {figure(statistics.fmean(scores))}." if scores else "")
        if _shortfall(best):
            summary += " NO TRIAL MET THE LIMITS, and this one came closest."
        elif worst_shortfall(jobs):
            summary += " It did NOT meet its limits on all of them."
        config = self._config(_words(best.params))
        if (confirmed := self._stored_config(folder, fresh)) is not None:  # The presets may have changed since.
            trees.put(confirmed, "trainer.schedule_steps", config["trainer"]["schedule_steps"])
            config = confirmed | {"seed": config["seed"], "trust_code": False}
        config |= dict.fromkeys(PATH_KEYS)
        write_atomically(self._directory / "best.yaml", f"# {summary}\n{yaml_files.dump(config)}".encode())
        command = f"{program('rltrain', 'rltrain')} --config-dir {shlex.quote(str(self._directory))} --config-name best"
        logger.info("%s To train with it:\n  %s", summary, command)
        if failures:
            raise TrainingError(f"The winner failed on {len(failures)} of {len(fresh)} fresh seeds. {failures[0]}")

    def _jobs(self, params: dict[str, object], folder: str, seeds: Sequence[str], budget: Sequence[str]) -> list[Job]:
        setting = _words(params)
        return [Job((*self._fixed, *setting, *budget, seed), setting, self._run_dir(folder, seed)) for seed in seeds]

    def _run_dir(self, folder: str, seed: str) -> Path:
        return self._directory / folder / directory_name([seed])

    def _budget(self, params: dict[str, object], folder: str, seeds: Sequence[str]) -> tuple[int | None, int | None]:
        """The steps of a whole trial, and the length of its schedules. Runs that have begun keep theirs."""
        trainer = self._config(_words(params))["trainer"]
        named = self._composer.parse([*self._fixed, *_words(params)]).named()
        begun = self._stored_config(folder, seeds)
        if begun is None or "trainer.total_steps" in named or "trainer.schedule_steps" in named:
            return trainer["total_steps"], trainer["schedule_steps"]
        # A run's total_steps is that of its stage, but its schedules were set to end with the whole trial.
        return begun["trainer"]["total_steps"] and begun["trainer"]["schedule_steps"], None

    def _stored_config(self, folder: str, seeds: Sequence[str]) -> Config | None:
        """That of the first of these runs that has begun."""
        paths = [RunDirectory(self._run_dir(folder, seed)).config for seed in seeds]
        return next((stored.read(path).config for path in paths if path.exists()), None)

    def _config(self, words: Sequence[str]) -> Config:
        with experiments.expanded(self._composer, [*self._fixed, *words]) as words:
            config = check(resolve(self._composer.compose(self._composer.parse(words))))
        if not config["trainer"]["eval_episodes"]:
            raise UsageError("Trials are scored by their evaluations. Set trainer.eval_episodes above 0.")
        return config

    def _extremes(self) -> list[dict[str, object]]:
        """Both ends of each range and every choice, one at a time, with the other settings at their first."""
        ends = {key: getattr(d, "choices", None) or (d.low, d.high) for key, d in self._space.items()}  # type: ignore[attr-defined]
        first = {key: values[0] for key, values in ends.items()}
        return [first] + [first | {key: value} for key, values in ends.items() for value in values[1:]]

    def _check_extremes(self) -> None:
        for params in self._extremes():
            budget = _budget_words(self._budget(params, "unused", self._seeds))
            self._launcher.unfinished(self._jobs(params, "unused", self._seeds[:1], budget))


def _words(params: dict[str, object]) -> tuple[str, ...]:
    return tuple(f"{key}={value}" for key, value in params.items())


def _shortfall(trial: optuna.Trial | optuna.trial.FrozenTrial) -> float:
    return trial.user_attrs.get("shortfall", 0.0)


def _budget_words(budget: Sequence[int | None], share: float = 1.0) -> list[str]:
    total_steps, schedule_steps = budget
    if not total_steps:
        return []
    steps = max(round(total_steps * share), 1)
    return [f"trainer.total_steps={steps}", f"trainer.schedule_steps={int(schedule_steps or total_steps)}"]


def _suggest(trial: optuna.Trial, key: str, space: distributions.BaseDistribution) -> None:
    """A trial that already has a value for `key` keeps it."""
    if isinstance(space, distributions.IntDistribution):
        trial.suggest_int(key, space.low, space.high, step=space.step, log=space.log)
    elif isinstance(space, distributions.FloatDistribution):
        trial.suggest_float(key, space.low, space.high, log=space.log)
    elif isinstance(space, distributions.CategoricalDistribution):
        trial.suggest_categorical(key, space.choices)


def _distribution(line: SweepLine, key: str, composer: Composer) -> distributions.BaseDistribution:
    sweep = line.swept[key].value()
    try:
        if isinstance(sweep, IntervalSweep):
            whole = isinstance(sweep.start, int) and isinstance(sweep.end, int)
            kind = distributions.IntDistribution if whole else distributions.FloatDistribution
            return kind(sweep.start, sweep.end, log="log" in sweep.tags)  # type: ignore[arg-type]
        if isinstance(sweep, RangeSweep) and all(isinstance(x, int) for x in (sweep.start, sweep.stop, sweep.step)):
            values = range(sweep.start, sweep.stop, sweep.step)  # type: ignore[arg-type]
            low, high = sorted([*values[:1], *values[-1:]])
            return distributions.IntDistribution(low, high, step=abs(sweep.step))  # type: ignore[arg-type]
    except ValueError as error:
        raise UsageError(f"{line.swept[key].input_line} is not a range that can be searched: {error}") from error
    return distributions.CategoricalDistribution([word.partition("=")[2] for word in line.choices(key, composer)])
