"""Composing a config: the groups' files, then the preset, then the command line."""

import copy
import logging
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rltrain.choosing import CHOOSERS
from rltrain.config import candidates, derived, overrides, presets, trees
from rltrain.config.check import check_group
from rltrain.config.files import ConfigFiles
from rltrain.config.instantiate import build_group
from rltrain.config.layers import Layers
from rltrain.config.overrides import Overrides
from rltrain.config.resolving import readable_errors, resolve_group
from rltrain.config.sources import RENAMED
from rltrain.config.trees import ABSENT, Config
from rltrain.errors import UsageError, did_you_mean
from rltrain.measures import HELD_OUT, RETURN, Objective
from rltrain.runs import upgrade
from rltrain.types import NO_ENV

if TYPE_CHECKING:  # These bring in Gymnasium, which not every command needs.
    from rltrain.choosing.candidate import Candidate
    from rltrain.choosing.task import Task
    from rltrain.config.surveys import Surveys
    from rltrain.envs.games.survey import GameSurvey

logger = logging.getLogger(__name__)

NAME_FLAG = "--config-name="


class Files(NamedTuple):
    config: Config  # Without the command line's values.
    reasons: dict[str, str]  # For what rltrain chose in it by itself.


class Composer(ConfigFiles):
    def __init__(self, config_dir: Path | None = None, config_name: str = "config") -> None:
        super().__init__(config_dir, config_name)

    @cached_property
    def surveys(self) -> "Surveys":
        from rltrain.config.surveys import Surveys

        return Surveys()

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
        return self.with_values(self.read_files(given).config, given)

    def read_files(self, given: Overrides, like: str | None = None) -> Files:
        """The groups' files, the preset, and what follows from them. `like` is the preset of weights to start from."""
        choices = {group: word for group, word in given.choices.items() if group != "preset"}
        for group in choices:
            self._check_choice(group, given)
        with readable_errors():
            layers = Layers(self, choices, given)
            if "choices" in self.read(self.config_name):  # As a run or a study wrote it, with its preset's values.
                layers.config = upgrade.config(layers.config) | dict.fromkeys(overrides.PATH_KEYS) | {"preset": "none"}
                layers.config.pop(overrides.COMMAND_KEY, None)
            else:
                derived.fit_to_game(self, layers)
                if (agent := layers.config["choices"].get("agent")) in CHOOSERS:
                    return self._choose(agent, layers, given, choices, like)
            name = presets.name_for(self, layers, given, choices)
            if name != "none":
                layers = presets.layered(self, name, presets.read(self, name), given, choices)
            return self._finish(layers, name, {})

    def with_values(self, files: Config, given: Overrides) -> Config:
        config = _applied(files, given)
        if (env_id := trees.get(given.drafted(files), "env.id")) != trees.get(config, "env.id"):
            logger.info("Gymnasium has retired %s, so this runs %s.", env_id, config["env"]["id"])
        if "env" not in given.choices and (chosen := config["choices"].get("env")) not in self.options("env"):
            for key in ("choices.env", *candidates.keys_for(config, "choices.env", is_new=False)):
                trees.put(config, key, chosen if env_id == chosen else trees.get(config, "env.id"))  # No file has it.
        is_scored = trees.get(config, "trainer.eval_episodes") and trees.get(config, "trainer.objective") == RETURN
        if env_id == NO_ENV and is_scored:
            config["trainer"]["objective"] = f"-{HELD_OUT}"
        return config

    def _check_choice(self, group: str, given: Overrides) -> None:
        name = given.choice(group)
        options = self.options(group)
        if group == "env" and name not in (None, "", "null"):
            return
        if name not in options and not given.choices[group].startswith("~"):
            hint = did_you_mean(str(name), options)
            raise UsageError(f"There is no {group}={name}.{hint} The choices are {', '.join(options)}.")

    def _finish(self, layers: Layers, preset: str, reasons: dict[str, str]) -> Files:
        derived.space_out_chores(layers)
        reasons = reasons | derived.choose_units(self, layers)
        return Files(layers.config | {"preset": preset}, reasons)

    def _choose(self, name: str, layers: Layers, given: Overrides, choices: dict[str, str], like: str | None) -> Files:
        """`name` is auto or frugal."""
        from rltrain.choosing import games
        from rltrain.choosing.task import Task
        from rltrain.config.chosen import compose_field

        if (given.choice("preset") or layers.config["preset"]) != "auto":
            raise UsageError(f"agent={name} chooses its own preset. Name an agent such as agent=dqn, or no preset.")

        def compose(candidate: "Candidate") -> Files:
            preset = presets.read(self, candidate.preset)
            for key, value in (dict.fromkeys(candidate.dropped, ABSENT) | candidate.values).items():
                trees.put(preset, key, value)
            own = presets.layered(
                self, candidate.preset, preset, given, choices | {"agent": f"agent={candidate.agent}"}
            )
            own.config["choices"]["agent"] = name
            return self._finish(own, candidate.preset, candidate.reasons)

        draft = layers.draft
        values = {key: trees.get(draft, key) for key in layers.set_by_user}
        values |= {f"choices.{group}": given.choice(group) for group in choices.keys() - {"agent", "env"}}
        task = self._task(name, layers, given, values)
        if not isinstance(task, Task):
            return compose(games.for_game(task, values, name))
        raw_rewards = bool(derived.keys_in_reward_units(layers))
        return Files(*compose_field(task, values, raw_rewards, name, compose, partial(_applied, given=given), like))

    def _task(self, name: str, layers: Layers, given: Overrides, values: Config) -> "Task | GameSurvey":
        from rltrain.choosing import field
        from rltrain.choosing.task import Task
        from rltrain.envs import EnvFailure
        from rltrain.envs.failures import SeveralAgents
        from rltrain.envs.survey import Ask

        config = layers.draft | {"env": _applied(layers.config, given.only("env")).get("env")}
        env = check_group(resolve_group(config, "env"), "env")
        metric = Objective(str(trees.get(config, "trainer.objective"))).name  # So that the run needs no second survey.
        ask = Ask(field.survey_steps(values, name), field.may_idle(values, name), goals=True, metric=metric)
        try:
            try:
                survey = self.surveys.of(env, ask)
            except SeveralAgents:
                return self.surveys.of_game(env, field.planned_steps(values))
        except EnvFailure as error:
            raise UsageError(f"agent=auto tried the env, and {error}.") from error
        return Task.of(survey, build_group({"env": env}, "env"))


def _applied(files: Config, given: Overrides) -> Config:
    config = copy.deepcopy(files)
    given.apply(config)
    if (env_id := trees.get(config, "env.id")) in list(RENAMED):
        config["env"]["id"] = RENAMED[env_id]
    return config
