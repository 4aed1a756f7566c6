"""A building's battery, with solar panels and hourly prices. Try `rltrain env=battery:Battery`.

An episode is a week, and the action is the power into the battery, in kW. The reward is minus the hour's bill in EUR,
most of which the building would pay whatever the battery did. There are two years of synthetic records.
"""

import functools

import gymnasium as gym
import numpy as np
from scipy.signal import lfilter

CAPACITY_KWH, RATED_KW, EFFICIENCY, CONNECTION_KW = 200.0, 100.0, 0.95, 145.0
IMPORT_FEE, WEAR, STORED_VALUE = 0.08, 0.01, 0.15  # In EUR for each kWh.
DAY, WEEK, YEAR, FORECAST = 24, 168, 8760, 12  # In hours.
INPUTS = ["charge", "hour_sin", "hour_cos", "weekend", "last_load"]
INPUTS += [f"{name}_in_{hours}h" for name in ("price", "load") for hours in range(FORECAST)]


@functools.cache
def records():
    """For each hour: the load less the solar power, its forecast, and the price."""
    rng = np.random.default_rng(0)
    day, hour = np.divmod(np.arange(2 * YEAR + 2 * DAY), DAY)
    is_weekend, cold = day % 7 >= 5, np.cos(2 * np.pi * (day - 15) / 365)

    def drift(persistence, size):
        return lfilter([1], [1, -persistence], rng.normal(0, size * np.sqrt(1 - persistence**2), len(hour)))

    def around(middle, hours):
        return np.exp(-(((hour - middle) / hours) ** 2) / 2)

    def spikes(count, chance, low, high):
        return (rng.random(count) < chance) * rng.uniform(low, high, count)

    def solar(clearness):
        height = (np.cos(np.pi * (hour - 12.5) / 12) - 0.3 * cold).clip(0)
        return 240 / 1.7 * height * (1 - 0.3 * cold) * (0.15 + 0.85 / (1 + np.exp(-clearness)))

    shifts = (75 * around(10, 2.5) + 80 * around(16.5, 2.5)) * np.where(is_weekend, 0.3, 1)
    expected_load = (62 + shifts) * (1 + 0.15 * cold + drift(0.98, 0.06))
    load = expected_load * (1 + drift(0.7, 0.05)) + spikes(len(hour), 0.005, 20, 60)
    clearness = drift(0.96, 1.3)
    net = load - solar(clearness + drift(0.7, 0.5))
    level = 0.085 + 0.015 * (cold - is_weekend) + drift(0.99, 0.02) + drift(0.8, 0.01)
    rush = (0.04 * around(8, 1.5) + 0.07 * around(19, 2)) * np.where(day < 365, 1, 1.15)
    scarcity = spikes(day[-1] + 1, 0.04, 0.1, 0.6)[day] * around(18.5, 1.2)
    price = level + rush + scarcity - 0.025 * around(3, 2.5) - 0.0005 * solar(clearness)
    return net, expected_load - solar(clearness), price


def first_hours(year):
    """Where an episode may start. Year 1 leaves out 12 days of every 52, which are free for validation."""
    hours = np.arange(1, YEAR - WEEK)
    return hours[hours % (52 * DAY) < 40 * DAY - WEEK] if year == 1 else hours + YEAR


class Battery(gym.Env):
    """It shows the charge, the time of day and week, the last hour's net load, and forecasts of price and net load."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (len(INPUTS),))
    action_space = gym.spaces.Box(-RATED_KW, RATED_KW, (1,))

    def __init__(self, year=1, pays="bill"):
        self.pays = pays  # With "saving", the reward is what the hour saved against an idle battery.
        self.metadata = {"observation_names": INPUTS, "action_names": ["power"]}
        self.first_hours = first_hours(year)
        self.net, self.expected_net, self.price = records()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hour = options["start"] if options else int(self.np_random.choice(self.first_hours))
        self.last_hour = self.hour + WEEK
        self.charge = CAPACITY_KWH / 2
        return self.observe(), {}

    def step(self, action):
        low, high = feasible(self.charge)
        power = min(max(float(action[0]), low), high)
        stored = power * (EFFICIENCY if power > 0 else 1 / EFFICIENCY)
        net = self.net[self.hour]
        cost = self.bill(net + power) + WEAR * abs(power)
        info = {
            "saving": self.bill(net) - cost + STORED_VALUE * stored,
            "over": float(net + power > CONNECTION_KW + 1e-6),
        }
        self.charge += stored
        self.hour += 1
        if ends := self.hour == self.last_hour:
            cost -= STORED_VALUE * (self.charge - CAPACITY_KWH / 2)
        return self.observe(), float(info["saving"] if self.pays == "saving" else -cost), False, ends, info

    def bill(self, imported):
        return imported * (self.price[self.hour] + IMPORT_FEE * (imported > 0))

    def observe(self):
        day, hour = divmod(self.hour, DAY)
        ahead, angle = slice(self.hour, self.hour + FORECAST), 2 * np.pi * hour / DAY
        present = [self.charge, np.sin(angle), np.cos(angle), day % 7 >= 5, self.net[self.hour - 1]]
        return np.concatenate([present, self.price[ahead], self.expected_net[ahead]], dtype=np.float32)


class BoundedBattery(Battery):
    """It also says what power it can take next."""

    def action_bounds(self):
        return feasible(self.charge)


def feasible(charge):
    """The lowest and the highest power that the battery can take for an hour."""
    return -min(charge * EFFICIENCY, RATED_KW), min((CAPACITY_KWH - charge) / EFFICIENCY, RATED_KW)


def rule(observation):
    """An engineer's rule. It keeps enough charge for the coming peaks, and trades the rest on large price spreads."""
    charge, (prices, loads) = observation[0], observation[5:].reshape(2, FORECAST)
    headroom = CONNECTION_KW - 12 - loads
    spare = charge + headroom[1:].clip(max=0).sum() / EFFICIENCY
    is_cheap = (prices < prices[0]).sum() < 3 and prices[0] < prices.max() - 0.045 and loads.min() > -20
    is_dear = (prices > prices[0]).sum() < 2 and prices[0] > prices.min() + 0.045
    if spare < 0 or is_cheap:
        power = RATED_KW
    elif is_dear:
        power = -min(max(loads[0], 0), spare * EFFICIENCY)
    else:
        power = max(-loads[0], 0)
    return np.float32([np.clip(min(power, headroom[0]), *feasible(charge))])
