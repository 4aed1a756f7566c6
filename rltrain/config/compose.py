"""Composing a config: the groups' files, then the preset, then the command line."""

import copy
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rltrain.config import atari, auto, overrides, presets, trees
from rltrain.config.check import check_group
from rltrain.config.declarations import Declarations
from rltrain.config.files import ConfigFiles
from rltrain.config.overrides import Overrides
from rltrain.config.resolving import readable_errors, resolve
from rltrain.config.sources import RENAMED
from rltrain.config.trees import ABSENT, Config
from rltrain.errors import UsageError, did_you_mean
from rltrain.measures import HELD_OUT, RETURN
from rltrain.types import NO_ENV

logger = logging.getLogger(__name__)

NAME_FLAG = "--config-name="

Explained = tuple[Config, dict[str, str]]
"""A config, and the reasons for what rltrain chose in it by itself."""


class Composer(ConfigFiles):
    def __init__(self, config_dir: Path | None = None, config_name: str = "config") -> None:
        super().__init__(config_dir, config_name)
        self._tasks: dict[str, auto.Task] = {}  # By the env's settings, so that a sweep probes each env once.

    def flags(self) -> list[str]:
        """What gives another process the same files."""
        return [NAME_FLAG + self.config_name, *([f"--config-dir={self.config_dir}"] if self.config_dir else [])]

    def parse(self, words: Sequence[str]) -> Overrides:
        return overrides.parse(words, self.is_group)

    def record(self, given: Overrides) -> list[str]:
        """What a run keeps of its command. A retired env is recorded under the id that ran."""
        renamed = {f"{key}={old}": f"{key}={new}" for old, new in RENAMED.items() for key in ("env", "env.id")}
        words = [renamed.get(word, word) for word in given.words]
        return words if self.config_name == "config" else [NAME_FLAG + self.config_name, *words]

    def parse_record(self, words: Sequence[str]) -> tuple[str, Overrides]:
        """The config name and the overrides of a recorded command. A record can grant no trust."""
        names = [word.removeprefix(NAME_FLAG) for word in words if word.startswith(NAME_FLAG)]
        given = self.parse([word for word in words if not word.startswith(NAME_FLAG)])
        return names[0] if names else "config", self.parse(given.words)

    def compose(self, given: Overrides) -> Config:
        """Plain data, with its interpolations still in it."""
        return self.with_values(self.read_files(given)[0], given)

    def read_files(self, given: Overrides) -> Explained:
        """The groups' files and the preset, without the command line's values."""
        choices = {group: word for group, word in given.choices.items() if group != "preset"}
        for group in choices:
            self._check_choice(group, given)
        with readable_errors():
            config = self._load_for(given, choices)
            if "choices" in self.read(self.config_name):  # As a run or a study wrote it, with its preset's values.
                config = self.load(choices)
                config |= dict.fromkeys(overrides.PATH_KEYS) | {"preset": "none"}
                config.pop(overrides.COMMAND_KEY, None)
            elif (agent := config["choices"].get("agent")) == "auto" or self._is_frugal(agent):
                is_named = "agent" in choices or agent != "auto"
                return self._auto(config, given, choices) if is_named else self._default(given, choices)
            return self._with_preset(config, given, choices)

    def with_values(self, files: Config, given: Overrides) -> Config:
        config = _applied(files, given)
        if (env_id := trees.get(given.drafted(files), "env.id")) != trees.get(config, "env.id"):
            logger.info("Gymnasium has retired %s, so this runs %s.", env_id, config["env"]["id"])
        is_scored = trees.get(config, "trainer.eval_episodes") and trees.get(config, "trainer.objective") == RETURN
        if env_id == NO_ENV and is_scored:
            config["trainer"]["objective"] = f"-{HELD_OUT}"
        return config

    def _is_frugal(self, agent: str | None) -> bool:
        """A file of the user's may be older than the name."""
        return agent == "frugal" and not self.is_users("agent/frugal")

    def _check_choice(self, group: str, given: Overrides) -> None:
        name = given.choice(group)
        options = self.options(group)
        if group == "env" and name not in (None, "", "null"):
            return
        if name not in options and not given.choices[group].startswith("~"):
            hint = did_you_mean(str(name), options)
            raise UsageError(f"There is no {group}={name}.{hint} The choices are {', '.join(options)}.")

    def _load_for(self, given: Overrides, choices: dict[str, str]) -> Config:
        config = self.load(choices)
        if isinstance(env := given.drafted({"env": config.get("env")}).get("env"), dict):
            atari.fit_to_game(self, config, env, presets.set_by_user(self, given, choices))
        return config

    def _with_preset(self, config: Config, given: Overrides, choices: dict[str, str]) -> Explained:
        name = presets.name_for(self, config, given, choices)
        if name != "none":
            config = presets.apply(self, name, presets.read(self, name), partial(self._load_for, given), choices)
        presets.space_out_chores(self, config, given, choices)
        reasons = presets.choose_units(self, config, given, choices)
        return config | {"preset": name}, reasons

    def _default(self, given: Overrides, choices: dict[str, str]) -> Explained:
        """`agent=auto`, unless only `dqn` can take the command. That was the first release's default."""
        dqn_choices = choices | {"agent": "agent=dqn"}
        dqn = self._with_preset(self._load_for(given, dqn_choices), given, dqn_choices)
        config = self._load_for(given, choices)
        keys = presets.set_by_user(self, given, choices)
        if _names_a_preset(config, given) or "agent._target_" in keys or self.is_users(f"preset/{dqn[0]['preset']}"):
            return dqn
        chosen = self._auto(config, given, choices)
        if any(trees.within(key, "agent", "buffer") for key in keys) and not _takes(chosen[0], given):
            return dqn if _takes(dqn[0], given) and self._task(config, given).fits_dqn else chosen
        return chosen

    def _auto(self, config: Config, given: Overrides, choices: dict[str, str]) -> Explained:
        name = config["choices"]["agent"]
        if _names_a_preset(config, given):
            raise UsageError(f"agent={name} chooses its own preset. Name an agent such as agent=rainbow, or no preset.")
        draft = given.drafted(config)
        keys = presets.set_by_user(self, given, choices)
        raw_rewards = bool(presets.keys_in_reward_units(draft, keys))
        values = {key: trees.get(draft, key) for key in keys}
        choice = auto.choose(self._task(config, given), values, raw_rewards, name)
        settings = presets.read(self, choice.preset)
        for key, value in choice.values.items():
            trees.put(settings, key, value)
        choices = choices | {"agent": f"agent={choice.agent}"}
        config = presets.apply(self, choice.preset, settings, partial(self._load_for, given), choices)
        config["choices"]["agent"] = name
        presets.space_out_chores(self, config, given, choices)
        reasons = choice.reasons | presets.choose_units(self, config, given, choices)
        return config | {"preset": choice.preset}, reasons

    def _task(self, config: Config, given: Overrides) -> auto.Task:
        config = given.drafted(config) | {"env": _applied(config, given.only("env")).get("env")}
        if (env := repr(config["env"])) not in self._tasks:
            self._tasks[env] = auto.probe(config)
        return self._tasks[env]


def _applied(files: Config, given: Overrides) -> Config:
    config = copy.deepcopy(files)
    keys = [override.key_or_group for override in given.values if not override.is_add()]
    if any(trees.get(config, key) is ABSENT and not trees.within(key, *overrides.OPEN_KEYS) for key in keys):
        config = Declarations(given.drafted(config)).complete(config)  # The files may be older than the key.
    given.apply(config)
    if (env_id := trees.get(config, "env.id")) in list(RENAMED):
        config["env"]["id"] = RENAMED[env_id]
    return config


def _names_a_preset(config: Config, given: Overrides) -> bool:
    return (given.choice("preset") or config["preset"]) != "auto"


def _takes(files: Config, given: Overrides) -> bool:
    """Whether the agent and the buffer have all the keys that the user set."""
    try:
        config = resolve(_applied(files, given))
        check_group(config, "agent")
        check_group(config, "buffer")
    except UsageError:
        return False
    return True
