"""OpenSpiel's games. Chance moves by itself, and simultaneous moves become turns that hide what came before."""

import math
import random
import struct
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rltrain.envs.games.table import Moved, Table, Turn
from rltrain.errors import UsageError
from rltrain.spaces import Spaces, masks
from rltrain.spaces.games import ACTS, TERMINATED
from rltrain.types import Array

FRAME = 200, 200  # In pixels, before they are doubled.


class View:
    """What each player of a game sees: its information state, or else its observation."""

    def __init__(self, game: Any) -> None:
        kind = game.get_type()
        self._recalls = kind.provides_information_state_tensor
        if not (self._recalls or kind.provides_observation_tensor):
            raise UsageError(f"{kind.short_name} describes its states only in text, which no network here can read.")
        shape = game.information_state_tensor_shape() if self._recalls else game.observation_tensor_shape()
        self.shape = tuple(shape)
        self._floats = struct.Struct(f"{math.prod(shape)}f")
        self._options = game.num_distinct_actions()

    def __call__(self, state: Any, seat: int) -> dict[str, Any]:
        parts = [np.zeros(self.shape, np.float32), np.zeros(self._options, bool)]
        self.write(state, seat, parts)
        return {"observation": parts[0], masks.KEY: parts[1]}

    def write(self, state: Any, seat: int, parts: list[Array]) -> None:
        """The tensor, and the mask. Where it is not that seat's turn, every action counts as legal."""
        tensor = state.information_state_tensor(seat) if self._recalls else state.observation_tensor(seat)
        self._floats.pack_into(parts[0].data, 0, *tensor)  # Three times as fast as NumPy, from a list.
        parts[1][:] = state.legal_actions_mask(seat) if state.current_player() == seat else True


class OpenSpiel(Table):
    """A user's function gets this as its env, for the sake of `game` and `state`."""

    takes_turns = True
    state: Any

    def __init__(self, game: Any) -> None:
        import pyspiel

        dynamics = game.get_type().dynamics
        if dynamics == pyspiel.GameType.Dynamics.MEAN_FIELD:
            raise UsageError(f"{game} is a mean-field game, which has no agents to seat. Choose another game.")
        self.env = self.game = (
            pyspiel.convert_to_turn_based(game) if dynamics == pyspiel.GameType.Dynamics.SIMULTANEOUS else game
        )
        kind = self.game.get_type()
        self.hides = kind.information != pyspiel.GameType.Information.PERFECT_INFORMATION
        self.agents = [f"player_{seat}" for seat in range(game.num_players())]
        self.view = View(self.game)
        self._pays_early = kind.reward_model == pyspiel.GameType.RewardModel.REWARDS
        self._chance = random.Random()
        self._draws = kind.chance_mode != pyspiel.GameType.ChanceMode.DETERMINISTIC
        count = game.num_distinct_actions()
        seen = {
            "observation": gym.spaces.Box(-np.inf, np.inf, self.view.shape),
            masks.KEY: gym.spaces.MultiBinary(count),
        }
        self._spaces = gym.spaces.Dict(seen), gym.spaces.Discrete(count)

    @property
    def for_rules(self) -> Any:
        return self

    def spaces(self, seat: int) -> tuple[gym.Space[Any], gym.Space[Any]]:
        return self._spaces

    def reset(self, seed: int) -> list[Turn]:
        if self._draws:
            self._chance.seed(seed)
        self.state = self.game.new_initial_state()
        self._paid = [0.0] * len(self.agents)
        return self._until_a_move()

    def step(self, actions: dict[int, Any]) -> Moved:
        (action,) = actions.values()
        self.state.apply_action(int(action))
        turns = self._until_a_move()
        if not (self._pays_early or turns[0].status == TERMINATED):
            return Moved(turns, {})
        before, self._paid = self._paid, self.state.returns()
        return Moved(turns, {seat: total - before[seat] for seat, total in enumerate(self._paid)})

    def write(self, turn: Turn, spaces: Spaces, parts: list[Array]) -> None:
        """A turn holds no observation, since the library's need no checks and can be written straight there."""
        self.view.write(self.state, turn.seat, parts)

    def observation_in(self, turn: Turn) -> Any:
        return self.view(self.state, turn.seat)

    def observe(self, seat: int) -> None:
        return None

    def render(self) -> Any:
        """The state's own text."""
        text = str(self.state).encode("ascii", "replace").decode()
        image = Image.new("RGB", FRAME, "white")
        ImageDraw.Draw(image).text((8, 8), text, "black", ImageFont.load_default_imagefont())
        return np.asarray(image).repeat(2, 0).repeat(2, 1)

    def _until_a_move(self) -> list[Turn]:
        state = self.state
        while state.is_chance_node():
            outcomes, chances = zip(*state.chance_outcomes(), strict=True)
            state.apply_action(self._chance.choices(outcomes, chances)[0])
        if (seat := state.current_player()) < 0:
            return [Turn(seat, TERMINATED, None, {}) for seat in range(len(self.agents))]
        return [Turn(seat, ACTS, None, {})]
