"""Runs that differ only by seed form a group, and groups whose returns mean the same thing form a task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rltrain.config import trees, yaml_files
from rltrain.config.trees import ABSENT, Config
from rltrain.reports.reading import RunCurve
from rltrain.types import Array

TASK_KEYS = ("env.id", "env.kwargs", "env.wrappers", "env.max_episode_steps", "env.atari")


@dataclass
class Group:
    label: str
    runs: list[RunCurve]

    @property
    def scores(self) -> Array:
        """Each seed's latest evaluation."""
        return np.array([run.returns[-1] for run in self.runs])


def group_runs(runs: Sequence[RunCurve]) -> tuple[dict[str, list[Group]], list[str]]:
    """The groups of each task, by its title; and a line for each run that only repeats another's seed."""
    tasks: dict[str, dict[str, dict[int, RunCurve]]] = {}
    repeats = []
    for run in sorted(runs, key=lambda run: (run.seed, -run.steps[-1])):
        seeds = tasks.setdefault(_identity(_task(run)), {}).setdefault(_identity(_setting(run)), {})
        if seeds.setdefault(run.seed, run) is not run:
            repeats.append(f"Skipped {run.path}: it has the settings and the seed of {seeds[run.seed].path}.")
    members = [[list(seeds.values()) for seeds in groups.values()] for groups in tasks.values()]
    titles = _labels([_task(groups[0][0]) for groups in members], "env.id", lambda key: False)
    found = {}
    for title, groups in zip(titles, members, strict=True):
        settings = [_setting(own[0]) for own in groups]
        labels = _labels(settings, "choices.agent", lambda key: trees.within(key, "choices", "preset"))
        found[title.removeprefix("env.id=")] = [Group(label, own) for label, own in zip(labels, groups, strict=True)]
    return dict(sorted(found.items())), repeats


def _task(run: RunCurve) -> Config:
    return {key: value for key, value in run.settings.items() if trees.within(key, *TASK_KEYS) and value != {}}


def _setting(run: RunCurve) -> Config:
    setting = {key: value for key, value in run.settings.items() if not trees.within(key, "choices.env", *TASK_KEYS)}
    if setting.get("trainer.schedule_steps") == setting.get("trainer.total_steps"):  # It was only filled in.
        setting["trainer.schedule_steps"] = None
    return setting


def _identity(settings: Config) -> str:
    return repr(sorted(settings.items()))


def _labels(all_settings: list[Config], first: str, is_choice: Callable[[str], bool]) -> list[str]:
    """Name `first`, then each choice and then each value that differs among those that are alike so far.

    A choice of file brings many values with it, which would otherwise all be listed.
    """
    labels = []
    for own in all_settings:
        keys = [first]
        for choices in (True, False):
            alike = [other for other in all_settings if all(other.get(key, ABSENT) == own[key] for key in keys)]
            keys += [k for k in own if is_choice(k) == choices and any(o.get(k, ABSENT) != own[k] for o in alike)]
        texts = [own[key] if isinstance(own[key], str) else yaml_files.dump_inline(own[key]) for key in keys]
        labels.append(" ".join(f"{key.removeprefix('choices.')}={text}" for key, text in zip(keys, texts, strict=True)))
    return labels
