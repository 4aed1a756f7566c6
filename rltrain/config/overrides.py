"""The words of a command line: choices of config files, and values for keys."""

import copy
import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from rltrain.choosing import CHOOSERS
from rltrain.config import candidates, trees
from rltrain.config.sources import RENAMED
from rltrain.config.trees import ABSENT, Config
from rltrain.errors import UsageError, did_you_mean

PATH_KEYS = ("run_dir", "resume", "init_from")
INVOCATION = (*PATH_KEYS, "trust_code")  # These say how a command was run. Their stored values are never acted on.
COMMAND_KEY = "command"  # Where a stored config records the words that chose it.
# Any key may be set under these without a plus sign.
OPEN_KEYS = (
    *("env.kwargs", "env.metrics", "env.set_room", "env.teams", "env.opponents"),
    *("eval_env.kwargs", "trainer.constraints", "data.categories"),
)


@dataclass
class Overrides:
    choices: dict[str, str] = field(default_factory=dict)  # By group, the whole word.
    values: list[Override] = field(default_factory=list)
    paths: dict[str, str | None] = field(default_factory=dict)
    words: list[str] = field(default_factory=list)  # As typed, without those for the keys in `INVOCATION`.

    def choice(self, group: str) -> str | None:
        return unquote(self.choices[group].partition("=")[2]) if group in self.choices else None

    def apply(self, config: Config) -> None:
        for override in self.values:
            key = override.key_or_group
            if trees.get(config, key) is ABSENT and not candidates.keys_for(config, key, is_new=False):
                _check_new_key(config, key, override)
            _put(config, override)
        config.update(self.paths)

    def only(self, section: str) -> "Overrides":
        return Overrides(values=[o for o in self.values if trees.within(o.key_or_group, section)])

    def drafted(self, config: Config) -> Config:
        """A copy of `config` with the values in it, whether or not their keys exist. It shows which classes to ask."""
        draft = copy.deepcopy(config)
        for override in self.values:
            _put(draft, override)
        return draft

    def named(self) -> dict[str, Any]:
        """The last value that the command gives to each dotted key, so that spelling and order make no difference."""
        found: dict[str, Any] = {}
        for group, word in self.choices.items():
            choice = ABSENT if word.startswith("~") else RENAMED.get(str(self.choice(group)), self.choice(group))
            if group != "preset":
                found[f"choices.{group}"] = choice
            elif choice != "auto":
                found["preset"] = choice
        for override in self.values:
            value = ABSENT if override.is_delete() else override.value()
            if override.key_or_group == "env.id":
                value = RENAMED.get(str(value), value)
            if not isinstance(value, dict):
                found = {key: old for key, old in found.items() if not trees.within(key, override.key_or_group)}
            found.update(trees.leaves(value, override.key_or_group))
        return found


def parse(words: Sequence[str], is_group: Callable[[str], bool]) -> Overrides:
    overrides = Overrides()
    for word in words:
        key, equals, text = word.partition("=")
        if key.lstrip("+") in PATH_KEYS and equals:  # Plain text, so that a path needs no inner quotes.
            if not text:
                raise UsageError(f"{key}= needs a path.")
            overrides.paths[key.lstrip("+")] = None if text == "null" else unquote(text)
            continue
        if key.lstrip("+") not in INVOCATION:
            overrides.words.append(word)
        is_path = key == "data.path" or (key.startswith("env.opponents.") and "/" in text and "," not in text)
        if is_path and text != "null" and text == unquote(text):  # Plain text too, but an ordinary setting.
            word = f"{key}={QuotedString(text, Quote.single).with_quotes()}"
        word = as_choice(word, is_group)
        override = parse_word(word)
        if override.is_sweep_override():
            raise UsageError(f"{word} lists several values. Add -m to sweep them; write a number without commas.")
        if trees.within(override.key_or_group.replace("/", "."), "hydra"):
            raise UsageError(f"{word} is for sweeps. Add -m, or set run_dir for a single run.")
        if is_group(override.key_or_group) and isinstance(override.value(), str | int | float | None):
            overrides.choices[override.key_or_group] = word
        else:
            overrides.values.append(override)
    return overrides


@functools.lru_cache(maxsize=1000)
def parse_word(word: str) -> Override:
    try:
        return OverridesParser.create().parse_overrides([word])[0]
    except HydraException as error:
        key, equals, text = word.partition("=")
        if not equals:
            raise UsageError(f"Cannot read {word!r}. Settings are written key=value; see rltrain --help.") from error
        raise UsageError(
            f"Cannot read {word!r}. Check its brackets; text with spaces, accents or signs needs inner quotes: "
            f"\"{key}='{text}'\"."
        ) from error


def as_choice(word: str, is_group: Callable[[str], bool]) -> str:
    """People write `agent.head=quantile` for Hydra's `agent/head=quantile`."""
    key, _, text = word.partition("=")
    group = key.replace(".", "/")
    return (
        f"{group}={text}"
        if re.fullmatch(r"[\w,]+", text) and re.fullmatch(r"[\w/]+", group) and is_group(group)
        else word
    )


def unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _put(config: Config, override: Override) -> None:
    """It holds for every candidate that has the key."""
    key = override.key_or_group
    value = ABSENT if override.is_delete() else override.value()
    is_new = override.is_add() or override.is_force_add()
    if is_new or trees.get(config, key) is not ABSENT or not candidates.keys_for(config, key, is_new):
        trees.put(config, key, value)
    for leaf, own in trees.leaves(value, key) if key in candidates.BY_KEY else [(key, value)]:
        for place in candidates.keys_for(config, leaf, is_new):
            trees.put(config, place, copy.deepcopy(own))


def _check_new_key(config: Config, key: str, override: Override) -> None:
    above = key
    while trees.get(config, above) is ABSENT:
        above = above.rpartition(".")[0]
    parent = trees.get(config, above)
    adding = (
        override.is_add() or override.is_force_add() or (trees.within(key, *OPEN_KEYS) and not override.is_delete())
    )
    if isinstance(parent, list):
        raise UsageError(f"{above} has {len(parent)} entries, so there is no {key}. Set the whole list: {above}=[...].")
    if not adding:
        is_chosen = trees.get(config, "choices.agent") in CHOOSERS and trees.within(key, "agent", "buffer")
        advice = (
            " If it is a key of another agent than the one chosen, name that, as in agent=dqn." if is_chosen else ""
        )
        raise UsageError(f"There is no setting {key}.{suggest_key(config, key)}{advice}")


def suggest_key(config: Config, key: str) -> str:
    """In order: a longer name beside it, the same name in another section, a near name beside it, or one anywhere."""
    known = {".".join(k.split(".")[:n]) for k, _ in trees.leaves(config) for n in range(1, k.count(".") + 2)}
    known = {k for k in known if not trees.within(k, "choices", "candidates")}
    above, _, name = key.rpartition(".")
    siblings: Any = trees.get(config, above)
    if isinstance(siblings, dict) and (longer := [s for s in siblings if str(s).endswith(f"_{name}")]):
        return f" Did you mean {' or '.join(trees.join(above, s) for s in longer[:2])}?"
    if moved := sorted((k for k in known if k.rpartition(".")[2] == name), key=lambda k: (k.count("."), k)):
        return f" Did you mean {' or '.join(moved[:2])}?"
    if isinstance(siblings, dict) and (hint := did_you_mean(name, [str(s) for s in siblings if s != name])):
        return hint.replace("mean ", f"mean {trees.join(above, '')}")
    return did_you_mean(key, sorted(known - {key}), cutoff=0.8) or " Add --cfg job to list this agent's settings."
