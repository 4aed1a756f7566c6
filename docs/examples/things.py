"""Three problems that are made of things, each with the rules that people use for it."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Tour(gym.Env):
    """Visit each city once and come back, by the shortest way. Cities leave the set as they are visited."""

    metadata = {"action_picks": "cities", "render_modes": []}  # noqa: RUF012

    def __init__(self, cities=20):
        self.count = cities
        place = spaces.Box(0, 1, (2,))
        self.observation_space = spaces.Dict(cities=spaces.Sequence(place, stack=True), here=place, home=place)
        self.action_space = spaces.Discrete(cities)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        places = self.np_random.random((self.count, 2), np.float32)
        self.home, self.here, self.cities = places[0], places[0], places[1:]
        return self._observation(), {}

    def step(self, action):
        length = np.linalg.norm(self.cities[action] - self.here)
        self.here, self.cities = self.cities[action], np.delete(self.cities, action, 0)
        if not len(self.cities):
            length += np.linalg.norm(self.home - self.here)
        return self._observation(), -float(length), not len(self.cities), False, {}

    def _observation(self):
        return {"cities": self.cities.copy(), "here": self.here.copy(), "home": self.home.copy()}


def nearest_city(observation):
    return int(np.linalg.norm(observation["cities"] - observation["here"], axis=1).argmin())


class JobShop(gym.Env):
    """Each job needs each machine once, in an order of its own. The return is minus the time until all have finished.

    A node is an operation that is still to be scheduled: its duration, and when its job and its machine are next free,
    counted from the present end of the schedule. Edges of kind 0 lead to the later operations of a job, and those of
    kind 1 join the operations of a machine. The action schedules the next operation of any job, as early as it can be.
    """

    metadata = {"action_picks": "observation", "render_modes": []}  # noqa: RUF012

    def __init__(self, jobs=6, machines=6):
        self.shape = jobs, machines
        self.observation_space = spaces.Graph(spaces.Box(-np.inf, np.inf, (3,)), spaces.Discrete(2))
        self.action_space = spaces.Discrete(jobs * machines)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        jobs, machines = self.shape
        self.durations = self.np_random.integers(1, 100, self.shape).ravel()
        self.machine = self.np_random.permuted(np.tile(np.arange(machines), (jobs, 1)), axis=1).ravel()
        self.job = np.repeat(np.arange(jobs), machines)
        self.job_free, self.machine_free = np.zeros(jobs), np.zeros(machines)
        return self._observation(), {}

    def step(self, action):
        job, machine, before = self.job[action], self.machine[action], self.job_free.max()
        end = max(self.job_free[job], self.machine_free[machine]) + self.durations[action]
        self.job_free[job] = self.machine_free[machine] = end
        left = np.arange(len(self.job)) != action
        self.durations, self.job, self.machine = self.durations[left], self.job[left], self.machine[left]
        return self._observation(), before - self.job_free.max(), not len(self.job), False, {}

    def action_masks(self):
        return np.diff(self.job, prepend=-1) > 0

    def _observation(self):
        end = self.job_free.max()
        nodes = np.stack([self.durations, self.job_free[self.job] - end, self.machine_free[self.machine] - end], 1)
        same_machine = (self.machine[:, None] == self.machine) & (self.job[:, None] != self.job)
        links = np.argwhere(np.triu(self.job[:, None] == self.job, 1) | same_machine)
        return spaces.GraphInstance(nodes.astype(np.float32), same_machine[tuple(links.T)].astype(np.int64), links)


def _dispatch(env, priority, without_delay):
    """The next operation with the highest priority, perhaps only among those that can start soonest."""
    start = np.where(env.action_masks(), np.maximum(env.job_free[env.job], env.machine_free[env.machine]), np.inf)
    return int(np.where(start == start.min() if without_delay else np.isfinite(start), priority, -np.inf).argmax())


def shortest_operation(env):
    return _dispatch(env, -env.durations, without_delay=True)


def most_work_left(env):
    return _dispatch(env, np.bincount(env.job, env.durations)[env.job], without_delay=True)


def most_operations_left(env):
    return _dispatch(env, np.bincount(env.job)[env.job], without_delay=True)


class Dispatch(gym.Env):
    """Send a vehicle to each of 100 requests, so that riders wait little. Vehicles begin and end their shifts.

    A busy vehicle comes once it has finished. Places are in km, times in minutes, and speeds in km a minute. With
    `flat`, the vehicles are one padded vector, as they would have to be without sets.
    """

    MOST = 16

    def __init__(self, flat=False):
        self.flat = flat
        self.metadata = {} if flat else {"action_picks": "vehicles"}
        place, number = spaces.Box(0, 10, (2,)), spaces.Box(0, np.inf, ())
        vehicles = spaces.Sequence(spaces.Dict(place=place, busy_for=number, speed=number), stack=True)
        vehicles = spaces.Box(0, np.inf, (4 * self.MOST,)) if flat else vehicles
        self.observation_space = spaces.Dict(vehicles=vehicles, pickup=place, dropoff=place)
        self.action_space = spaces.Discrete(self.MOST)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.fleet = np.array([self._vehicle() for _ in range(self.np_random.integers(6, self.MOST + 1))])
        self.requests = 0
        return self._next_request(), {}

    def step(self, action):
        vehicle = self.fleet[action]
        wait = vehicle[2] + np.linalg.norm(self.pickup - vehicle[:2]) / vehicle[3]
        vehicle[:3] = *self.dropoff, wait + np.linalg.norm(self.dropoff - self.pickup) / vehicle[3]
        self.fleet[:, 2] = np.maximum(self.fleet[:, 2] - self.np_random.exponential(30 / len(self.fleet)), 0)
        change, leaver = self.np_random.random(), self.np_random.integers(len(self.fleet))
        if change < 0.05 and len(self.fleet) > 6:
            self.fleet = np.delete(self.fleet, leaver, 0)
        elif change > 0.95 and len(self.fleet) < self.MOST:
            self.fleet = np.vstack([self.fleet, self._vehicle()])
        self.requests += 1
        return self._next_request(), -float(wait), False, self.requests == 100, {}

    def action_masks(self):
        return np.arange(self.MOST) < len(self.fleet)

    def _vehicle(self):
        return [*self.np_random.uniform(0, 10, 2), 0.0, self.np_random.uniform(0.3, 0.7)]

    def _next_request(self):
        self.pickup, self.dropoff = self.np_random.uniform(0, 10, (2, 2)).astype(np.float32)
        fleet = self.fleet.astype(np.float32)
        if self.flat:
            vehicles = np.pad(fleet.ravel(), (0, 4 * self.MOST - fleet.size))
        else:
            vehicles = {"place": fleet[:, :2], "busy_for": fleet[:, 2], "speed": fleet[:, 3]}
        return {"vehicles": vehicles, "pickup": self.pickup, "dropoff": self.dropoff}


def nearest_free_vehicle(env):
    """If none is free, the one that will be soonest."""
    distances = np.linalg.norm(env.fleet[:, :2] - env.pickup, axis=1)
    return int(np.lexsort([distances, env.fleet[:, 2]])[0])
