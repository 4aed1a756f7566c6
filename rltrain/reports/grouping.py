"""Runs that differ only by seed form a group, and groups whose scores mean the same thing form a task."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rltrain.config import trees
from rltrain.config.overrides import suggest_key
from rltrain.config.trees import ABSENT, Config
from rltrain.errors import UsageError, did_you_mean
from rltrain.measures import HELD_OUT, Objective
from rltrain.reports import finding
from rltrain.reports.reading import RunCurve
from rltrain.system.paths import shortened

TASK_KEYS = ("env.id", "env.kwargs", "env.wrappers", "env.max_episode_steps", "env.atari", "eval_env")


@dataclass
class Group:
    label: str  # What the user typed to set it apart.
    runs: list[RunCurve]
    objective: Objective

    @property
    def name(self) -> str:
        return finding.name_of([run.path for run in self.runs])


def group_runs(
    runs: Sequence[RunCurve], objective: str | None, compared: Sequence[str]
) -> tuple[dict[str, list[Group]], list[str]]:
    """The groups of each task, by its title; and a line for each run that is left out.

    The `compared` keys tell groups apart, even if they would otherwise tell tasks apart or count for nothing.
    """
    _check(runs, objective, compared)
    tasks: dict[str, list[tuple[RunCurve, Config, Config]]] = {}
    for run in sorted(runs, key=lambda run: (run.seed, -run.steps[-1])):
        task, setting = _split(run, compared)
        tasks.setdefault(_identity(task), []).append((run, task, setting))
    firsts = [members[0] for members in tasks.values()]
    titles = finding.labels([task for _, task, _ in firsts], ["env.id"])
    found = {}
    skipped = []
    for title, members in zip(titles, tasks.values(), strict=True):
        own_objectives = {run.objective for run, _, _ in members}
        aim = Objective(objective) if objective else own_objectives.pop() if len(own_objectives) == 1 else Objective()
        if not (example := members[0][0]).has_env:
            title, aim = (
                [f"{shortened(Path(str(example.config['data']['path'])))}, with no env"],
                Objective(f"-{HELD_OUT}"),
            )
        groups: dict[str, tuple[Config, dict[int, RunCurve]]] = {}
        for run, _, setting in members:
            if run.latest(aim.name) is None:
                skipped.append(f"Skipped {run.path}: its latest evaluation has no {aim.name}.")
            elif (
                first := groups.setdefault(_identity(setting), (setting, {}))[1].setdefault(run.seed, run)
            ) is not run:
                skipped.append(f"Skipped {run.path}: it has the settings and the seed of {first.path}.")
        settings = [setting for setting, _ in groups.values()]
        all_runs = [list(seeds.values()) for _, seeds in groups.values()]
        labels = finding.labels(settings, ["choices.agent"], [own[0].typed for own in all_runs])
        if groups:
            found[" ".join(title).removeprefix("env.id=")] = [
                Group(" ".join(label), own, aim) for label, own in zip(labels, all_runs, strict=True)
            ]
    return dict(sorted(found.items())), skipped


def _check(runs: Sequence[RunCurve], objective: str | None, compared: Sequence[str]) -> None:
    for key in compared:
        if key in ("seed", "env", "env.id"):
            raise UsageError(f"--compare {key} would mix what cannot be compared. Give a key such as env.kwargs.")
        if all(trees.get(run.config, key) is ABSENT for run in runs):
            raise UsageError(f"No run has the setting {key}.{suggest_key(runs[0].config, key)}")
    names = sorted({name for run in runs for name in run.evaluations})
    if objective and (name := Objective(objective).name) not in names:
        raise UsageError(f"No run has measured {name}.{did_you_mean(name, names)} The choices are {', '.join(names)}.")


def _split(run: RunCurve, compared: Sequence[str]) -> tuple[Config, Config]:
    """The settings of its task, and the rest."""
    task: Config = {}
    setting: Config = {}
    for key, value in finding.settings_of(run.config, compared).items():
        if not trees.within(key, "seed", "choices.env") and not (value == {} and trees.within(key, *TASK_KEYS)):
            (
                task
                if trees.within(key, *(TASK_KEYS if run.has_env else ("env.id", "data.path")))
                and not trees.within(key, *compared)
                else setting
            )[key] = value
    return task, setting


def _identity(settings: Config) -> str:
    return repr(sorted(settings.items()))
