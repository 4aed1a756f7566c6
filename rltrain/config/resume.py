"""What a command may change in a run that already exists. The run owns its config, so no preset or default can."""

import copy
from pathlib import Path
from typing import Any

from rltrain.config import candidates, stored, trees, trust
from rltrain.config.check import check
from rltrain.config.compose import Composer
from rltrain.config.declarations import Declarations
from rltrain.config.overrides import PATH_KEYS, Overrides
from rltrain.config.resolving import resolve
from rltrain.config.sources import RENAMED
from rltrain.config.stored import Stored
from rltrain.config.trees import ABSENT, Config
from rltrain.errors import UsageError
from rltrain.marks import Budget, Fixed, Inherited, Shapes

OPEN_ENDED_STEPS = 1_000_000  # The length of schedules in a run with no step budget.


def with_overrides(before: Config, given: Overrides, path: Path) -> Config:
    """The config for `resume=`: the stored one, under the command line's values."""
    for group in given.choices:
        old = before["preset"] if group == "preset" else before["choices"].get(group)
        new = given.choice(group)
        if RENAMED.get(str(new), new) != old and (group, new) != ("preset", "auto"):
            raise UsageError(f"This run has {group}={old}, which a resume cannot change to {new}. Start a new run.")
    start = before | dict.fromkeys(PATH_KEYS) | {"trust_code": False}
    draft = given.drafted(start)
    if draft.get("trust_code") is not True:
        trust.require(needing_trust(before, draft, given), path, before)
    config = Declarations(draft).complete(start)
    given.apply(config)
    return fix_schedules(check(resolve(config)), before)


def repeated(before: Stored, composer: Composer, given: Overrides, fresh: Config | None, path: Path) -> Config:
    """The config for a command whose `run_dir` holds a run. It is the stored one, with any larger budgets.

    `fresh` is what the command would give a new run, or None if it no longer composes.
    """
    config = copy.deepcopy(before.config) | dict.fromkeys(PATH_KEYS)
    config["trust_code"] = fresh is not None and fresh["trust_code"]
    _apply_what_differs(config, before.command, composer, given, fresh)
    if config["trust_code"] is not True:  # What the command would run anyway needs no permission.
        trust.require(
            needing_trust(before.config, config, given) - trust.foreign_code(fresh or {}), path, before.config
        )
    if any("${" in word for word in given.words):
        config = resolve(config)
    config = fix_schedules(check(config), before.config)

    declared = Declarations(config)
    changed = stored.changes(declared.complete(before.config), config)
    budgets = declared.keys(Budget)
    if different := {key: pair for key, pair in changed.items() if not (key in budgets and _grows(*pair))}:
        raise UsageError(
            f"{path} holds a run with a different config:{stored.indented(stored.show(different))}\n"
            "Choose another run_dir, or use resume= to change settings of that run."
        )
    return config


def needing_trust(before: Config, config: Config, given: Overrides) -> set[str]:
    """The stored code that `config` still names, and that the command does not name itself."""
    own = given.drafted({"env": {"id": given.choice("env")}})
    return (trust.foreign_code(before) & trust.foreign_code(config)) - trust.foreign_code(own)


def check_resumable(before: Config, config: Config) -> None:
    """`before` is the snapshot's config, completed."""
    fixed = Declarations(config).keys(Fixed, Shapes, Inherited)
    refused = stored.changes(before, config, within=fixed)
    if list(before["candidates"]) != list(config["candidates"]):
        refused["candidates"] = list(before["candidates"]), list(config["candidates"])
    for name in config["candidates"] if not refused else ():
        check_resumable(candidates.config_of(before, name), candidates.config_of(config, name))
    if refused:
        raise UsageError(
            f"A resume cannot change what the snapshot's contents depend on ({'; '.join(stored.show(refused))}). "
            "Leave that out, or start a new run, with init_from= if the network stays the same."
        )


def fix_schedules(config: Config, before: Config | None = None) -> Config:
    """Their end is written down when a run starts, so that a larger budget later makes none of them jump back."""
    trainer = config["trainer"]
    earlier = before["trainer"].get("schedule_steps") if before else None
    steps = trainer["schedule_steps"] or earlier or trainer["total_steps"] or OPEN_ENDED_STEPS
    return config | {"trainer": trainer | {"schedule_steps": steps}}


def _apply_what_differs(
    config: Config, recorded: list[str] | None, composer: Composer, given: Overrides, fresh: Config | None
) -> None:
    """Write into `config` what this command says and the recorded one did not. With no record, that is all it says."""
    earlier_name, earlier = composer.parse_record(recorded or [])
    then = earlier.named()
    now = given.named()
    left_out = list(then.keys() - now.keys())
    if composer.config_name != earlier_name:
        whole = recorded is not None and fresh is not None
        left_out += list(stored.changes(config, fresh or {})) if whole else composer.keys_in(composer.config_name)
    for key in left_out:
        if fresh is None:
            raise UsageError(f"The run's command set {key}, and this one does not.")
        trees.put(config, key, copy.deepcopy(trees.get(fresh, key)))

    new = [key for key, value in now.items() if key not in then or then[key] != value]
    for key in new:
        if trees.within(key, "choices", "preset"):
            trees.put(config, key, now[key])
    for override in given.values:
        if any(trees.within(key, override.key_or_group) or trees.within(override.key_or_group, key) for key in new):
            trees.put(config, override.key_or_group, ABSENT if override.is_delete() else override.value())
    env_id = trees.get(config, "env.id")
    trees.put(config, "env.id", RENAMED.get(str(env_id), env_id))


def _grows(old: Any, new: Any) -> bool:
    return new is None or (isinstance(old, int | float) and new > old)
