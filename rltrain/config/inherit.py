"""The config of a run that starts from another's weights. It takes from that run whatever the weights depend on."""

import copy
import dataclasses
from pathlib import Path

from rltrain.config import stored, trees, trust
from rltrain.config.compose import Composer
from rltrain.config.declarations import Declarations
from rltrain.config.overrides import Overrides
from rltrain.config.resolving import resolve
from rltrain.config.trees import ABSENT, Config
from rltrain.errors import UsageError
from rltrain.marks import Inherited, Shapes


def inheriting(
    composer: Composer, given: Overrides, source: Config, as_stored: Config, path: Path
) -> tuple[Config, list[str], dict[str, str]]:
    """The resolved config, a `key=value` for each setting that it took from `source`, and the reasons for any choices.

    The source's values replace those of the presets and defaults, but never one that the user gave.
    """
    given = _with_agent_of(source, composer, given)
    composed = composer.read_files(given, like=source["preset"])
    files = composed.config
    draft = given.drafted(files)
    declared = Declarations(draft)
    source = declared.complete(source)
    chosen = _chosen_keys(composer, given, source)
    if "rewards" in composed.reasons:  # The command has a value in the env's units, which a scale would change.
        chosen.append("agent.scale_rewards")
    for key in declared.keys(Shapes, Inherited, unconditionally=True):
        if not any(trees.within(other, key) for other in chosen) and _has_same_setting(source, draft, key):
            _take(files, source, key)
    inherited = given.drafted(files)
    if draft.get("trust_code") is not True:
        trust.require(trust.foreign_code(inherited) - trust.foreign_code(draft), path, as_stored)

    config = resolve(composer.with_values(files, given))
    declared = Declarations(config)
    config = declared.complete(config)
    shapes = [key for key in declared.keys(Shapes) if _has_same_setting(source, config, key)]
    if against := stored.changes(declared.complete(source), config, within=shapes):
        lines = [
            f"{key} is {stored.show_value(there)} there and {stored.show_value(here)} here"
            for key, (there, here) in against.items()
        ]
        raise UsageError(
            f"The weights in {path} were trained with other settings: {'; '.join(lines)}. "
            "Leave those out, or give them the source's values, or leave out init_from=."
        )
    taken = stored.changes(draft, inherited)
    words = [f"{key}={stored.show_value(new)}" for key, (_, new) in taken.items() if new is not ABSENT]
    return config, words, composed.reasons


def _with_agent_of(source: Config, composer: Composer, given: Overrides) -> Overrides:
    """A command that names no agent gets the source's."""
    agent = source["choices"].get("agent")
    if "agent" in given.choices or composer.config_name != "config" or agent not in composer.options("agent"):
        return given
    return dataclasses.replace(given, choices=given.choices | {"agent": f"agent={agent}"})


def _chosen_keys(composer: Composer, given: Overrides, source: Config) -> list[str]:
    """The keys in the user's own files, and those that the command sets by choosing another file than the source."""
    mine = {group: word for group, word in given.choices.items() if group != "preset"}
    theirs = dict(mine)
    for group in mine.keys() & source["choices"].keys():
        if source["choices"][group] in composer.options(group):
            theirs[group] = f"{group}={source['choices'][group]}"
        elif given.choice(group) in composer.options(group):
            del theirs[group]
    try:
        differing = list(trees.differences(composer.load(theirs), composer.load(mine)))
    except UsageError:  # The source's files and the command's do not go together.
        differing = [key for key, _ in trees.leaves(composer.load(mine))]
    return [*differing, *composer.keys_in_user_files(mine)]


def _has_same_setting(source: Config, config: Config, key: str) -> bool:
    """Whether the source has this key, or has the same class and left the key at its default."""
    owner = trees.join(key.rpartition(".")[0], "_target_")
    return trees.get(source, key) is not ABSENT or trees.get(source, owner) == trees.get(config, owner)


def _take(config: Config, source: Config, key: str) -> None:
    """Another class comes with all of its settings."""
    if trees.get(config, key) == trees.get(source, key):
        return
    key = key.removesuffix("._target_")
    if trees.is_part(trees.get(config, key.rpartition(".")[0])) or "." not in key:
        trees.put(config, key, None)  # So that the source's value replaces a dict, and is not merged into it.
        trees.put(config, key, copy.deepcopy(trees.get(source, key)))
    if (group := key.replace(".", "/")) in config["choices"] and group in source["choices"]:
        config["choices"][group] = source["choices"][group]
