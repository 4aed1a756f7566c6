"""The config that `agent=auto` and `agent=frugal` compose, from the candidates that they propose."""

import contextlib
from collections.abc import Callable

from rltrain.choosing import field
from rltrain.choosing.candidate import Candidate, Given
from rltrain.choosing.task import Task
from rltrain.config import candidates
from rltrain.config.check import check
from rltrain.config.resolving import resolve
from rltrain.config.trees import Config
from rltrain.errors import UsageError

Composed = tuple[Config, dict[str, str]]
"""A config without the command line's values, and the reasons for it."""


def compose_field(
    task: Task,
    values: Given,
    raw_rewards: bool,
    chooser: str,
    compose: Callable[[Candidate], Composed],
    with_values: Callable[[Config], Config],
    like: str | None,
) -> Composed:
    """`values` are all that the user set. With `like`, there is one candidate, which has that preset if any has."""
    rivals = field.rivals(task, values)
    for rival in rivals:
        if rival.preset == like:
            return compose(rival)
    one = "it starts from another run's weights" if like else field.why_one(task, values, chooser)
    fitting: dict[str, Composed] = {}

    def admit(candidate: Candidate) -> None:
        with contextlib.suppress(UsageError):  # It lacks a key or a group that the user has set.
            composed = compose(candidate)
            check(resolve(with_values(composed[0])))
            fitting[candidate.name] = composed

    for rival in () if one else rivals:
        admit(rival)
    safest = field.safest(task, values, raw_rewards, chooser, is_alone=not fitting)
    if not fitting:
        safest.reasons["candidates"] = f"one, because {one or 'the others lack a key that you set'}"
        return compose(safest)
    if "table" not in fitting:
        admit(safest)
    return _joined(fitting, values) if len(fitting) > 1 else next(iter(fitting.values()))


def _joined(fitting: dict[str, Composed], values: Given) -> Composed:
    configs = {name: config for name, (config, _) in fitting.items()}
    usual = [config["trainer"]["total_steps"] or field.LEAST_STEPS for config in configs.values()]
    steps = field.shares(usual, field.planned_steps(values))
    last = list(configs.values())[-1]["trainer"]
    budget = {"total_steps": values.get("trainer.total_steps", sum(steps)), "schedule_steps": last["schedule_steps"]}
    for config, own in zip(configs.values(), steps, strict=True):
        config["trainer"] |= {"total_steps": own, "schedule_steps": own}
    reasons: dict[str, str] = {}
    for name, (_, own_reasons) in fitting.items():
        why = dict(own_reasons)
        reasons |= {key: why.pop(key) for key in ("idles", "rewards", "goals") if key in why}
        reasons[name] = why.pop(name, "") or why.pop("chose").replace(name.partition("_")[0], "is the safest", 1)
        reasons |= {f"{name} {key}": text for key, text in why.items()}
    return candidates.joined(configs, budget), reasons
