"""PettingZoo's two APIs."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from rltrain.envs.failures import BrokenContract
from rltrain.envs.games.table import Moved, Table, Turn, broken, status_of
from rltrain.envs.reading.contract import read_reward
from rltrain.spaces.games import ACTS

RESULTS = "observations", "rewards", "terminations", "truncations", "infos"


class PettingZoo(Table):
    api: str

    def __init__(self, env: Any) -> None:
        self.env = env
        try:
            inspect.signature(env.reset).bind(seed=0)
        except TypeError as error:
            raise self._broken("reset takes a seed, as in `def reset(self, seed=None, options=None):`") from error
        if not hasattr(env, "possible_agents"):
            env.reset(seed=0)
        self.agents = list(env.possible_agents if hasattr(env, "possible_agents") else env.agents)
        self._seats = {agent: seat for seat, agent in enumerate(self.agents)}

    def spaces(self, seat: int) -> tuple[gym.Space[Any], gym.Space[Any]]:
        return self._space("observation_space", self.agents[seat]), self._space("action_space", self.agents[seat])

    def _space(self, name: str, agent: Any) -> gym.Space[Any]:
        rule = f"{name}(agent) gives a Gymnasium space for each agent, but it gave none for {agent!r}"
        try:
            space = getattr(self.env, name)(agent) if hasattr(self.env, name) else getattr(self.env, f"{name}s")[agent]
        except (AttributeError, LookupError, TypeError) as error:
            raise self._broken(rule) from error
        if not isinstance(space, gym.Space):
            raise self._broken(rule)
        return space

    def _seat(self, agent: Any) -> int:
        if agent not in self._seats:
            raise self._broken(f"possible_agents lists every agent that can ever take part, but it lacks {agent!r}")
        return self._seats[agent]

    def _broken(self, rule: str) -> BrokenContract:
        return broken(self.api, rule)


class Parallel(PettingZoo):
    api = "PettingZoo's parallel API"
    takes_turns = False

    def reset(self, seed: int) -> list[Turn]:
        result = self.env.reset(seed=seed)
        if not _are_dicts(result, 2):
            raise self._broken("reset returns two dicts by agent, as in `return observations, infos`")
        return [self._turn(agent, ACTS, *result) for agent in self._listed()]

    def step(self, actions: dict[int, Any]) -> Moved:
        acted = {self.agents[seat]: action for seat, action in actions.items()}
        result = self.env.step(acted)
        if not _are_dicts(result, 5):
            raise self._broken(f"step returns five dicts by agent, as in `return {', '.join(RESULTS)}`")
        observations, rewards, terminations, truncations, infos = result
        listed = self._listed()
        turns = []
        for agent in acted:
            if not (agent in rewards and agent in terminations and agent in truncations):
                lacking = next(name for name, own in zip(RESULTS, result, strict=True) if agent not in own)
                raise self._broken(f"step's {lacking} have an entry for each agent that acted, but lack {agent!r}")
            status = status_of(terminations[agent], truncations[agent])
            if status == ACTS and agent not in listed:
                raise self._broken(f"an agent leaves env.agents only once terminated or truncated, unlike {agent!r}")
            turns.append(self._turn(agent, status, observations, infos))
        if any(turn.status == ACTS for turn in turns):  # Many envs leave the list as it is when all have finished.
            for turn in turns:
                if turn.status != ACTS and (agent := self.agents[turn.seat]) in listed:
                    raise self._broken(f"an agent leaves env.agents in the step that ends it, but {agent!r} stayed")
        joining = [agent for agent in listed if agent not in acted]
        turns += [self._turn(agent, ACTS, observations, infos) for agent in joining]
        return Moved(turns, {self._seats[agent]: read_reward(rewards.get(agent, 0)) for agent in [*acted, *joining]})

    def _listed(self) -> list[Any]:
        if not hasattr(self.env, "agents"):
            raise self._broken("reset sets env.agents to the list of the agents that take part")
        return list(self.env.agents)

    def _turn(self, agent: Any, status: int, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> Turn:
        if agent not in observations:
            raise self._broken(f"each agent gets an observation, even in its last step, but {agent!r} got none")
        return Turn(self._seat(agent), status, observations[agent], infos.get(agent) or {})


class TurnBased(PettingZoo):
    """A step is one agent's move, with the empty turns of any that it has finished."""

    api = "PettingZoo's turn-based API"
    takes_turns = True
    progress = ("owed", "moved")

    def reset(self, seed: int) -> list[Turn]:
        self.env.reset(seed=seed)
        for name in ("agents", "agent_selection", "rewards", "terminations", "truncations", "infos"):
            if not hasattr(self.env, name):
                raise self._broken(f"reset sets env.{name}")
        self.owed = [0.0] * len(self.agents)  # To each seat, since its latest move.
        self.moved: list[int] = []
        return self._until_a_move()

    def step(self, actions: dict[int, Any]) -> Moved:
        ((seat, action),) = actions.items()
        self.owed[seat] = 0.0
        self.moved += [] if seat in self.moved else [seat]
        self.env.step(action)
        rewards = {self._seat(agent): read_reward(own) for agent, own in self.env.rewards.items() if own}
        for other, reward in rewards.items():
            self.owed[other] += reward
        return Moved(self._until_a_move(), rewards)

    def observe(self, seat: int) -> Any:
        return self.env.observe(self.agents[seat])

    def _until_a_move(self) -> list[Turn]:
        env = self.env
        turns = []
        while env.agents:
            agent = env.agent_selection
            seat = self._seat(agent)
            observation, reward, terminated, truncated, info = env.last()
            if reward != self.owed[seat] and not math.isclose(reward, self.owed[seat], rel_tol=1e-4, abs_tol=1e-9):
                raise self._broken(
                    f"last() gives the sum of env.rewards since an agent's own move, but it gave {agent!r} {reward:g} "
                    f"for a sum of {self.owed[seat]:g}. In step, set `self._cumulative_rewards[agent] = 0` for the "
                    "mover, clear and set self.rewards, and then call `self._accumulate_rewards()`"
                )
            turns.append(Turn(seat, status_of(terminated, truncated), observation, info or {}))
            if turns[-1].status == ACTS:
                return turns
            self.owed[seat] = 0.0
            self.moved = [other for other in self.moved if other != seat]
            try:
                env.step(None)
            except (TypeError, IndexError) as error:
                raise self._unfinished(agent) from error
            if agent in env.agents:
                raise self._unfinished(agent)
        if self.moved:
            agent = self.agents[self.moved[0]]
            raise self._broken(f"a finished agent gets one last turn, but {agent!r} left env.agents without it")
        return turns

    def _unfinished(self, agent: Any) -> BrokenContract:
        return self._broken(
            f"step(None) removes a finished agent from env.agents, but it did not remove {agent!r}. Begin step with "
            "`if self.terminations[agent] or self.truncations[agent]: return self._was_dead_step(action)`"
        )


def _are_dicts(result: Any, count: int) -> bool:
    return isinstance(result, tuple | list) and len(result) == count and all(isinstance(x, Mapping) for x in result)
