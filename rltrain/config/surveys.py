"""The surveys that one command has made, so that choosing an agent, building it and a sweep's jobs share one."""

import dataclasses

from rltrain.config.instantiate import build_group
from rltrain.config.trees import Config
from rltrain.envs.games.survey import GameSurvey, steps_for, survey_game
from rltrain.envs.survey import Ask, Survey, survey
from rltrain.spaces import Spaces


class Surveys:
    def __init__(self) -> None:
        self._made: dict[str, Survey] = {}
        self._games: dict[str, GameSurvey] = {}
        self.trained_on: Spaces | None = None  # Weights keep the origins that they were trained with.

    def of(self, env: Config, ask: Ask) -> Survey:
        """`env` is that group of a checked config."""
        factory = build_group({"env": env}, "env")
        plain = {"history": 0, "clock": None, "finite_horizon": False, "subtract_idle": False}
        key = repr(env | plain | {"num_envs": factory.shares_processes})  # Their number matters in no other way.
        if key not in self._made or not self._made[key].asked.covers(ask):
            self._made[key] = survey(factory.changed(**plain), ask)
        found = self._made[key]
        spaces = found.spaces.with_origins_of(self.trained_on or found.spaces)
        return dataclasses.replace(found, spaces=spaces.recalling(factory.history, factory.clock))

    def of_game(self, env: Config, budget: float) -> GameSurvey:
        """For an env that has raised `SeveralAgents`. `budget` is the run's steps."""
        factory = build_group({"env": env}, "env")
        steps = steps_for(budget)
        key = repr((env | {"num_envs": factory.shares_processes}, steps))
        if key not in self._games:
            self._games[key] = survey_game(factory, steps, Ask())
        found = self._games[key]
        return found._replace(factory=found.factory.changed(num_envs=factory.num_envs))
