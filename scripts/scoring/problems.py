"""Small applied problems. Each has one difficulty, and knows a `best` action, which is optimal or nearly so."""

from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import MountainCarEnv
from gymnasium.spaces import Box, Discrete
from gymnasium.utils import seeding


class Problem(gym.Env):
    """A subclass has `begin()`, `play(action)`, which gives the reward, and the properties `seen` and `best`."""

    steps: int
    is_cut_off = False  # Its last step is a time limit, and the process would have gone on.
    charges_mean_loss = False  # For scoring, so that a rare loss adds no noise.
    seen: Any
    best: Any

    def __init__(self) -> None:
        self.np_random = seeding.np_random(0)[0]
        self.observation_space = Box(-np.inf, np.inf, self.reset()[0].shape)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.now = 0
        self.begin()
        return np.array(self.seen, np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward = float(self.play(np.asarray(action).item()))
        self.now += 1
        ends = self.now == self.steps
        return np.array(self.seen, np.float32), reward, ends and not self.is_cut_off, ends and self.is_cut_off, {}

    def begin(self) -> None:
        pass

    def play(self, action: Any) -> float:
        raise NotImplementedError

    def loss(self, size: float, chance: float) -> float:
        happens = self.np_random.random() < chance
        return size * (max(chance, 0) if self.charges_mean_loss else happens)


class Orchard(Problem):
    """The share of a month's income that goes into trees raises all later incomes by 2% of that share."""

    steps, action_space = 120, Box(0, 1, (1,))
    seen = property(lambda self: (self.income, self.now))
    best = property(lambda self: float(self.now < self.steps - 51))

    def begin(self) -> None:
        self.income = self.np_random.uniform(4000, 6000)

    def play(self, planted: float) -> float:
        income, self.income = self.income, self.income * (1 + 0.02 * planted)
        return income * (1 - planted)


class Savings(Problem):
    """Spending pays 0.4 at once, saving pays 1 at the very end, and the two other actions pay nothing."""

    SPEND, SAVE = 0, 1
    steps, action_space, best = 40, Discrete(4), SAVE
    seen = property(lambda self: (self.now, self.balance))

    def begin(self) -> None:
        self.balance = 0

    def play(self, action: int) -> float:
        self.balance += action == self.SAVE
        paid_out = self.balance if self.now + 1 == self.steps else 0
        return paid_out + (0.4 if action == self.SPEND else 0)


class Crane(Problem):
    """A lift pays its speed. Beyond the safe speed, there is a small chance of dropping the load."""

    steps, action_space, best = 80, Box(0, 1, (1,)), 0.6
    seen = property(lambda self: (self.now,))

    def play(self, speed: float) -> float:
        return speed - self.loss(2000, 0.005 * (speed - self.best))


class Shower(Problem):
    """Only the water is seen. It follows the tap four steps late, and jumps by 4 degrees now and then."""

    steps, action_space, is_cut_off = 80, Discrete(3), True
    seen = property(lambda self: (self.water[0],))
    best = property(lambda self: 1 - int(np.sign(self.water[-1] - 38)))

    def begin(self) -> None:
        self.water = np.full(5, float(self.np_random.integers(30, 47)))

    def play(self, turn: int) -> float:
        jump = self.np_random.choice([-4, 4]) if (self.now + 1) % 20 == 0 else 0
        self.water = (np.append(self.water[1:], self.water[-1] + turn - 1) + jump).clip(20, 56)
        return max(-abs(self.water[0] - 38), -5)


class Bids(Problem):
    """A sealed auction with 100 prices, against a rival who bids at random."""

    steps, action_space = 20, Discrete(100)
    seen = property(lambda self: (self.value,))
    best = property(lambda self: round(self.value / 2))

    def begin(self) -> None:
        self.value = self.np_random.uniform(20, 180)

    def play(self, bid: int) -> float:
        profit = self.value - bid if bid > self.np_random.uniform(0, 100) else 0
        self.begin()
        return profit


class Cooler(Problem):
    """Keep a cold store at 4 degrees. Nearly all of its cost is rent and a drifting tariff, which no action changes."""

    steps, action_space, is_cut_off = 96, Box(0, 3, (1,)), True
    seen = property(lambda self: (self.temperature, self.tariff))
    best = property(lambda self: min(max(self.temperature - 3, 0), 3))

    def begin(self) -> None:
        self.temperature, self.tariff = self.np_random.uniform(2, 10), self.np_random.normal(0, 50)

    def play(self, cooling: float) -> float:
        self.temperature = min(max(self.temperature + 1 - cooling + self.np_random.normal(0, 0.2), -5), 15)
        self.tariff = 0.98 * self.tariff + self.np_random.normal(0, 10)
        return -900 - self.tariff - abs(self.temperature - 4)


class Dashboard(Problem):
    """Steer a boat into its lane. Of 80 instruments, 78 show noise."""

    steps, action_space, is_cut_off = 80, Discrete(3), True

    @property
    def seen(self) -> list[float]:
        noise = self.np_random.normal(size=78)
        return [*noise[:11], self.position, *noise[11:52], self.course, *noise[52:]]

    @property
    def best(self) -> int:
        ahead = self.position + 4 * self.course
        return 0 if ahead > 0.15 else 2 if ahead < -0.15 else 1

    def begin(self) -> None:
        self.position, self.course = self.np_random.uniform(-4, 4), 0.0

    def play(self, rudder: int) -> float:
        self.course = min(max(self.course + 0.1 * (rudder - 1), -1), 1)
        self.position = min(max(self.position + self.course, -8), 8)
        return -abs(self.position)


class Apprentices(Problem):
    """A week of teaching earns nothing, and makes every later week of work 4% of the first one's pay better."""

    WORK, TEACH = 0, 1
    steps, action_space = 100, Discrete(2)
    seen = property(lambda self: (self.steps - self.now, self.skill))
    best = property(lambda self: int(0.04 * (self.steps - self.now - 1) > self.skill))

    def begin(self) -> None:
        self.skill = self.np_random.uniform(0.8, 1.2)

    def play(self, action: int) -> float:
        self.skill += 0.04 * (action == self.TEACH)
        return 700 * self.skill * self.np_random.uniform(0.8, 1.2) * (action == self.WORK)


class Lorry(Problem):
    """Each of five loads pays its size. One over the day's limit, which is seen, risks a large fine."""

    steps, action_space, is_cut_off = 60, Discrete(5), True
    seen = property(lambda self: (self.limit,))
    best = property(lambda self: self.limit)

    def begin(self) -> None:
        self.limit = int(self.np_random.integers(1, 4))

    def play(self, load: int) -> float:
        fine = self.loss(1500, 0.002 * (load - self.limit))
        self.begin()
        return load - fine


class Kiln(Problem):
    """Hold a kiln at 900 degrees against a drifting draught. Fuel takes effect three steps after it is fed."""

    steps, action_space, is_cut_off = 100, Box(0, 40, (1,)), True
    seen = property(lambda self: (self.degrees,))

    @property
    def best(self) -> float:
        coming = self.degrees + sum(self.fed) - len(self.fed) * self.draught
        return min(max(900 - coming + self.draught, 0), 40)

    def begin(self) -> None:
        self.degrees, self.draught = self.np_random.uniform(820, 980), self.np_random.uniform(12, 28)
        self.fed = deque([20.0] * 3)

    def play(self, fuel: float) -> float:
        self.fed.append(fuel)
        self.degrees = min(max(self.degrees + self.fed.popleft() - self.draught, 700), 1100)
        self.draught += self.np_random.normal(0, 0.2)
        return -abs(self.degrees - 900)


class Bakery(Problem):
    """Bake up to 39 trays for a demand that varies around its forecast. The shop's other sales dwarf the profit."""

    steps, action_space = 30, Discrete(40)
    seen = property(lambda self: (self.forecast, self.other_sales))
    best = property(lambda self: round(1.1 * self.forecast))  # The quantile of demand at the margin of 60%.

    def begin(self) -> None:
        self.forecast, self.other_sales = self.np_random.uniform(8, 30), self.np_random.normal(5000, 400)

    def play(self, trays: int) -> float:
        takings = self.other_sales + 10 * min(trays, self.forecast * self.np_random.uniform(0.5, 1.5)) - 4 * trays
        self.begin()
        return takings


class Hill(MountainCarEnv):
    """MountainCar without Gymnasium's time limit. It ends its own episodes, and may charge for speed."""

    def __init__(self, speed_cost: float = 0.0) -> None:
        super().__init__()
        self.speed_cost = speed_cost

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        self.steps_left = 200
        return super().reset(seed=seed, options=options)

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        (position, speed), reward, has_arrived, _, info = super().step(action)
        self.steps_left -= 1
        reward -= self.speed_cost * abs(speed)
        return np.array([position, speed]), reward, has_arrived, not self.steps_left, info
