"""Tiny games whose every number can be worked out by hand."""

import os

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

NUMBERS = spaces.Box(-100, 100, (2,))


class Relay(ParallelEnv):
    """runner_0 dies in step 2, runner_2 joins then, and a time limit ends step 4. Step t pays seat s 10 s + t."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    possible_agents = ("runner_0", "runner_1", "runner_2")

    def __init__(self, fault=None, render_mode=None):
        self.fault = fault

    def observation_space(self, agent):
        return NUMBERS

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.time = 0
        self.seed = seed
        self.agents = ["runner_0", "runner_1"]
        return self._seen(self.agents) if self.fault == "old_reset" else (self._seen(self.agents), {})

    def step(self, actions):
        assert sorted(actions) == self.agents
        self.time += 1
        if self.fault == "crash" and self.time == 3 and self.seed % 4 == 1:
            raise RuntimeError("the simulator fell over")
        acted = list(actions)
        dead = {agent: agent == "runner_0" and self.time == 2 for agent in acted}
        late = dict.fromkeys(acted, self.time == 4)
        if self.time == 2:
            self.agents = {"stays": acted, "stranger": ["runner_1", "ghost"]}.get(self.fault, ["runner_1", "runner_2"])
        self.agents = [] if self.time == 4 else self.agents
        rewards = {agent: 10 * int(agent[-1]) + self.time for agent in acted} | {"common": 1000}
        infos = {agent: {"metres": int(agent[-1])} for agent in acted}
        if self.fault == "vanishes":
            dead = dict.fromkeys(acted, False)
        if self.fault == "unpaid":
            del rewards["runner_1"]
        results = self._seen({*acted, *self.agents}), rewards, dead, late, infos
        return results[:4] if self.fault == "old_step" else results

    def render(self):
        return np.full((8, 8, 3), 50 * self.time, np.uint8)

    def _seen(self, agents):
        size = 3 if self.fault == "shape" else 2
        return {
            agent: np.resize(np.float32([self.time, agent[-1].isdigit() and int(agent[-1])]), size) for agent in agents
        }


class Scripted(AECEnv):
    """a moves twice, then b, then a. Move t pays a t and b -t, but the last pays a 1 and b -1."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("a", "b")
    order = "aabab"

    def __init__(self, fault=None):
        self.fault = fault

    def observation_space(self, agent):
        return NUMBERS

    def action_space(self, agent):
        return spaces.Discrete(2) if agent == "a" else spaces.Box(0, 5, (1,))

    def reset(self, seed=None, options=None):
        self.time = 0
        self.agents = list(self.possible_agents)
        self.agent_selection = "a"
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {"a": {"action_mask": np.int8([0, 1])}, "b": {"action_bounds": ([2.0], [3.0])}}

    def observe(self, agent):
        return np.float32([self.time, agent == "b"])

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return None if self.fault == "lingers" else self._was_dead_step(action)
        assert action == 1 if mover == "a" else 2 <= action[0] <= 3
        self.time += 1
        paid = 1 if self.time == 4 else self.time
        self.rewards = {"a": paid, "b": -paid}
        self.terminations = dict.fromkeys(self.agents, self.time == 4)
        self._cumulative_rewards[mover] = 0
        if self.fault != "never_adds":
            self._accumulate_rewards()
        if self.fault == "walks_off" and self.time == 4:
            self.agents = []
        self.agent_selection = self.order[self.time]


class Matrix(ParallelEnv):
    """One move each. `payoff` names a table, and `unit` multiplies it."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("player_0", "player_1")
    TABLES = {  # noqa: RUF012
        "pennies": [[(3, -3), (-1, 1)], [(-1, 1), (1, -1)]],  # At its equilibrium, each plays 0 a third of the time.
        "apart": [[(0, 0), (1, 1)], [(1, 1), (0, 0)]],  # One policy must tell them apart.
        "dilemma": [[(3, 3), (0, 5)], [(5, 0), (1, 1)]],
        "strangers": [[(0, 0), (0, 1)], [(1, 0), (1, 1)]],
        "silent": [[(0, 0), (0, 0)], [(0, 0), (0, 0)]],
    }

    def __init__(self, payoff="pennies", unit=1.0):
        self.table = np.array(self.TABLES[payoff]) * unit

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        agents, self.agents = self.agents, []
        rewards = dict(zip(agents, self.table[actions["player_0"], actions["player_1"]], strict=True))
        return dict.fromkeys(agents, 0), rewards, dict.fromkeys(agents, True), dict.fromkeys(agents, False), {}


class Counting(Matrix):
    """It remembers its episodes, which no seed brings back."""

    episodes = 0

    def reset(self, seed=None, options=None):
        self.episodes += 1
        return super().reset()

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, {agent: reward * self.episodes for agent, reward in rewards.items()}, *rest

    def state(self):
        return np.float32([self.episodes])

    def state_dict(self):
        return {"episodes": self.episodes, "agents": self.agents}

    def load_state_dict(self, state):
        vars(self).update(state)


class Signal(gym.Env):
    """Both are paid when the second agent repeats the cue that the first passed on. It ends as lbforaging does."""

    observation_space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])
    action_space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2)])
    _max_episode_steps = 2

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return (self.cue, 2), {}

    def step(self, action):
        self.time += 1
        reward = float(self.time == 2 and action[1] == self.cue)
        return (self.cue, action[0]), [reward, reward], self.time == 2, False, {"process": os.getpid()}


def always_one(observation):
    return 1


def by_name(observation, agent):
    return int(agent == "player_1")


def first_legal(env):
    return env.state.legal_actions()[0]


def coin(observation, env):
    return np.random.randint(2)
