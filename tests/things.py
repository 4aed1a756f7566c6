"""Tiny problems with sets and graphs."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

PAIR = spaces.Box(-np.inf, np.inf, (2,), np.float64)
ITEM = spaces.Dict(size=PAIR, kind=spaces.Discrete(3, start=1))


class Largest(gym.Env):
    """Each step shows up to `most` new items, and pays 1 for picking the one whose first number is largest.

    In a graph that number is on the edge that ends at the item. From step `flood` of the run, there are 30 more.
    """

    def __init__(self, form="stacked", most=5, least=1, action="pick", masked=False, unit=1.0, offset=0.0, flood=None):
        vars(self).update(form=form, most=most, least=least, action=action, masked=masked, unit=unit, offset=offset)
        self.flood = flood
        items = {
            "listed": spaces.Sequence(ITEM),
            "stacked": spaces.Sequence(ITEM, stack=True),
            "box": spaces.Sequence(PAIR, stack=True),
            "padded": spaces.Box(-np.inf, np.inf, (most, 2)),
            "graph": spaces.Graph(spaces.Discrete(3, start=1), PAIR),
        }[form]
        self.observation_space = spaces.Dict(items=items, time=spaces.Box(0, 9, (1,)))
        pick = spaces.Discrete(most)
        nested = spaces.Dict(early=spaces.Discrete(2), item=pick, late=spaces.Discrete(3), power=spaces.Box(0, 1, (1,)))
        self.action_space = {"pick": pick, "nested": nested, "amount": spaces.Box(0, 1, (1,))}[action]
        picks = {"pick": "items", "nested": {"item": "items"}, "amount": None}[action]
        self.metadata = {"action_picks": picks, "render_modes": []}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._deal()

    def step(self, action):
        if self.action == "amount":
            reward = -abs(action[0] - len(self.sizes) / self.most)
        else:
            pick = action["item"] if self.action == "nested" else action
            assert self.legal[pick] if len(self.sizes) else pick == 0
            reward = float(len(self.sizes) > 0 and pick == np.where(self.legal, self.sizes[:, 0], -1).argmax())
        self.time += 1
        observation, info = self._deal()
        return observation, reward, self.time == 4, False, info | {"cost": reward}

    def _deal(self):
        rng = self.np_random
        count = rng.integers(self.least, self.most + 1) + (30 if self.flood and Largest.dealt >= self.flood else 0)
        self.sizes, kinds = rng.random((count, 2)), rng.integers(1, 4, count)
        self.legal = (np.arange(count) != 1) | (not self.masked)
        sizes = self.sizes * self.unit + self.offset
        items = {
            "listed": lambda: tuple({"size": size, "kind": kind} for size, kind in zip(sizes, kinds, strict=True)),
            "stacked": lambda: {"size": sizes, "kind": kinds},
            "box": lambda: sizes,
            "padded": lambda: np.pad(sizes, [(0, self.most - count), (0, 0)]).astype(np.float32),
            "graph": lambda: spaces.GraphInstance(kinds, sizes, np.stack([np.zeros(count, int), np.arange(count)], 1)),
        }[self.form]()
        mask = {"item": self.legal} if self.action == "nested" else self.legal
        return {"items": items, "time": np.float32([self.time])}, {"action_mask": mask} if self.masked else {}

    dealt = 0


class Flood:
    """A callback that tells `Largest` the run's step."""

    def on_step(self, run):
        Largest.dealt = run.steps

    def on_end(self, run):
        Largest.dealt = 0


class Pickers(ParallelEnv):
    """Two agents, each in a `Largest` of its own, that share their pay."""

    metadata = {"action_picks": "items"}  # noqa: RUF012
    possible_agents = ("picker_0", "picker_1")

    def __init__(self, most=5):
        self.own = {agent: Largest(most=most) for agent in self.possible_agents}

    def observation_space(self, agent):
        return self.own[agent].observation_space

    def action_space(self, agent):
        return self.own[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return {agent: self.own[agent].reset(seed=seed + seat)[0] for seat, agent in enumerate(self.agents)}, {}

    def step(self, actions):
        results = {agent: self.own[agent].step(action) for agent, action in actions.items()}
        observations, rewards, ends, cuts = ({agent: x[part] for agent, x in results.items()} for part in range(4))
        self.agents = [agent for agent in actions if not ends[agent]]
        return observations, dict.fromkeys(actions, sum(rewards.values()) / 2), ends, cuts, {}
