"""Two players take turns to remove one, two or three sticks from a pile. Whoever takes the last one wins."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

MOST = 21


class Sticks(AECEnv):
    metadata = {"name": "sticks"}  # noqa: RUF012
    possible_agents = ("player_0", "player_1")

    def observation_space(self, agent):
        return spaces.Dict({"sticks": spaces.Discrete(MOST + 1), "action_mask": spaces.MultiBinary(3)})

    def action_space(self, agent):
        return spaces.Discrete(3, start=1)

    def reset(self, seed=None, options=None):
        self.sticks = int(np.random.default_rng(seed).integers(10, MOST + 1))
        self.agents = list(self.possible_agents)
        self.agent_selection = self.agents[0]
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return {"sticks": self.sticks, "action_mask": np.array([1, 2, 3]) <= self.sticks}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        other = next(agent for agent in self.agents if agent != mover)
        self.sticks -= action
        if self.sticks == 0:
            self.rewards = {mover: 1, other: -1}
            self.terminations = dict.fromkeys(self.agents, True)
        self._cumulative_rewards[mover] = 0
        self._accumulate_rewards()
        self.agent_selection = other


def perfect(observation):
    """It leaves a multiple of four whenever it can."""
    return observation["sticks"] % 4 or 1
