"""The env settings of a game, and the joint env that they make."""

from contextlib import closing
from functools import partial
from typing import Any

import gymnasium as gym

from rltrain.envs.failures import EnvFailure
from rltrain.envs.games.joint import JointEnv, SavedJointEnv, Seating
from rltrain.envs.games.open_spiel import OpenSpiel
from rltrain.envs.games.pettingzoo import Parallel, TurnBased
from rltrain.envs.games.roster import find_roster
from rltrain.envs.games.table import Table
from rltrain.envs.games.tuples import Tuples
from rltrain.envs.making import games
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.making.wrappers import Env
from rltrain.envs.reading.contract import bad_output, failure_of
from rltrain.envs.trials.copies import trying
from rltrain.errors import UsageError
from rltrain.randomness import generators
from rltrain.spaces import Misfit
from rltrain.spaces.sets import Outgrown
from rltrain.types import Stateful

REMEMBER = "Set network.memory=lstm, or stack frames in a wrapper."
# The only value that each may have, and what to do in place of another.
FOR_ONE_AGENT: dict[str, tuple[Any, str]] = {
    "frame_stack": (1, REMEMBER),
    "history": (0, REMEMBER),
    "clock": (None, "Put the time in the observations."),
    "finite_horizon": (False, "Let the env terminate at its limit."),
    "subtract_idle": (False, "Leave it out."),
    "observation_names": (None, "Leave it out."),
    "action_names": (None, "Leave it out."),
    "restore": ("replay", "Leave it out."),
    "atari": (None, "Preprocess the frames in a wrapper."),
}


class GameFactory(EnvFactory):
    seating: Seating
    masked: bool
    saves_itself: bool
    hides: bool | None  # If the game declares it.

    @staticmethod
    def of(factory: EnvFactory) -> "GameFactory":
        """It tries one copy of the game, in this process. Raises `EnvFailure` if that fails."""
        for key, (usual, advice) in FOR_ONE_AGENT.items():
            if getattr(factory, key) != usual:
                raise UsageError(f"env.{key} is for one agent, and {factory.id} has several. {advice}")
        own = GameFactory.__new__(GameFactory)
        vars(own).update(vars(factory))
        with trying(), own.folder(), closing(own.make_table()) as table:
            try:
                roster = find_roster(table, factory)
            except UsageError:
                raise
            except (Exception, SystemExit) as error:
                raise (
                    bad_output(error) if isinstance(error, Misfit | Outgrown) else failure_of(error, "play")
                ) from error
            saves_itself = isinstance(table.for_rules, Stateful)
        learning = tuple(seat for team in roster.teams if team.name not in own.opponents for seat in team.seats)
        seating = Seating(roster, {}, learning, {team.name: team.seats for team in roster.teams})
        # The joint env has no masks, bounds or sets, since each agent's are in the record.
        plain: dict[str, Any] = {"action_mask": False, "action_bounds": False, "masked": bool(factory.action_mask)}
        plain |= {"sets": [], "action_picks": False, "set_room": {}}
        return own.changed(seating=seating, saves_itself=saves_itself, hides=table.hides, **plain)

    @property
    def is_stock(self) -> bool:
        is_open_spiels = self.spec.entry_point == f"{games.HERE}:load_open_spiel"
        return is_open_spiels and not self.wrappers and not any(self.seating.rules.values())

    def seated(self, **changes: Any) -> "GameFactory":
        return self.changed(seating=self.seating._replace(**changes))

    def make_table(self, **kwargs: Any) -> Table:
        self.import_code()
        with generators.seeded(0):
            return self._table(self.kwargs | kwargs)

    def _table(self, kwargs: dict[str, Any]) -> Table:
        with self._explaining():
            made = games.construct(self.spec, kwargs)
            if isinstance(made, gym.Env) and (limit := self._time_limit):
                made = gym.wrappers.TimeLimit(made, limit)
            for wrapper in self.wrappers:
                made = wrapper(made)
        try:
            if isinstance(made, gym.Env):
                return Tuples(made)
            if games.is_open_spiels(made):
                if not getattr(self, "masked", self.action_mask is True):
                    raise UsageError("OpenSpiel's games take only legal actions. Leave env.action_mask as it is.")
                return OpenSpiel(made)
            return TurnBased(made) if hasattr(made, "last") else Parallel(made)
        except (UsageError, EnvFailure):
            raise
        except (Exception, SystemExit) as error:
            raise failure_of(error, "play") from error

    def _make(self, kwargs: dict[str, Any]) -> Env:
        reduced = [name for name, kind in self.metrics.items() if kind != "last"]
        kind = SavedJointEnv if self.saves_itself else JointEnv
        return kind(partial(self._table, kwargs), self.seating, self.max_episode_steps, reduced, self.masked)
