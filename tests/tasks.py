"""Tiny envs with known answers, and callbacks. Configs name them as `tests.tasks:NAME-v0` and `tests.tasks.NAME`."""

import os
import signal
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Chain(gym.Env):
    """Three steps. Action 0 ends it now for 0.5; action 1 goes on, and pays 1 after the last step."""

    observation_space, action_space = spaces.Box(0, 1, (3,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return np.eye(3, dtype=np.float32)[0], {}

    def step(self, action):
        self.position += 1
        done = action == 0 or self.position == 3
        reward = 0.5 if action == 0 else float(done)
        return np.eye(3, dtype=np.float32)[self.position % 3], reward, done, False, {}


class Treadmill(gym.Env):
    """Pays 1 forever, so the value is 1 / (1 - gamma) wherever a time limit cuts it."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), 1.0, False, False, {}


class Paid(Treadmill):
    """Pays the same whatever is done, so that a search has a known best. More than 1 diverges."""

    def __init__(self, pay=1.0):
        self.pay = pay if pay <= 1 else np.nan

    def step(self, action):
        return np.ones(1, np.float32), self.pay, False, False, {}


class Aim(gym.Env):
    """One step. The best action is (3, -0.5) for observation -1 and (5, -0.1) for +1."""

    BEST: ClassVar = {-1: np.array([3, -0.5]), 1: np.array([5, -0.1])}
    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(np.array([2.0, -1.0]), np.array([6.0, 0.0]), dtype=np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.choice([-1, 1]))
        return np.array([self.side], np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        miss = (action - self.BEST[self.side]) / [2, 0.5]
        return np.zeros(1, np.float32), -4 * float(miss @ miss), True, False, {}


class Recall(gym.Env):
    """Shows a cue, then nothing. After three steps, the action that matches the cue pays 1."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return np.array([2 * self.cue - 1], np.float32), {}

    def step(self, action):
        self.time += 1
        return np.zeros(1, np.float32), float(self.time == 3 and action == self.cue), self.time == 3, False, {}


class Masked(gym.Env):
    """Raises on an illegal action. The highest legal action pays most."""

    action_space = spaces.Discrete(4, start=-1)

    def __init__(self, source="info", empty_at=None):
        self.source, self.empty_at = source, empty_at
        box = spaces.Box(0, 1, (1,))
        with_mask = spaces.Dict(x=box, action_mask=spaces.MultiBinary(4))
        self.observation_space = with_mask if source == "observation" else box
        if source == "method":
            self.action_masks = lambda: self.mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show()

    def step(self, action):
        assert self.mask[action + 1], "illegal action"
        self.time += 1
        observation, info = self.show()
        return observation, float(action), self.time == 5, False, info

    def show(self):
        self.mask = self.np_random.permutation(np.array([1, 1, 0, 0], np.int8)) * (self.time not in (5, self.empty_at))
        x = np.array([self.time / 5], np.float32)
        observation = {"x": x, "action_mask": self.mask} if self.source == "observation" else x
        return observation, {"action_mask": self.mask} if self.source == "info" else {}


IMAGE = spaces.Box(0, 255, (8, 8, 3), np.uint8)
SPACES = {
    "vector": spaces.Box(-1, 1, (3,)),
    "scalar": spaces.Box(-1, 1, ()),
    "float64": spaces.Box(np.array([[0, -3], [1, 5.0]]), np.array([[0.1, -2], [9, 5.0]]), dtype=np.float64),
    "uint16": spaces.Box(0, 9, (2,), np.uint16),
    "discrete": spaces.Discrete(3, start=-1),
    "multi_discrete": spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, -1], [5, 0]]),
    "multi_binary": spaces.MultiBinary((2, 2)),
    "channels_last": IMAGE,
    "channels_first": spaces.Box(0, 255, (3, 40, 36), np.uint8),
    "nested": spaces.Dict(eye=IMAGE, body=spaces.Tuple([spaces.Discrete(2), spaces.Dict(x=spaces.Box(-1, 1, (2,)))])),
    "unbounded": spaces.Box(np.array([-np.inf, 0], np.float32), np.inf),
    "kelvin": spaces.Box(np.full((6, 6, 2), [250, 0], np.float32), np.full((6, 6, 2), [350, 1e-3], np.float32)),
    "mixed": spaces.Dict(
        pick=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 3])]), turn=spaces.Box(-2, 5, (2,))
    ),
    "text": spaces.Dict(x=spaces.Box(0, 1), note=spaces.Text(5)),
}


class Spaced(gym.Env):
    """Random observations from any of `SPACES`. Raises on an action outside its space."""

    def __init__(self, observations="vector", actions="discrete"):
        self.observation_space, self.action_space = SPACES[observations], SPACES[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return (
            self.draw(),
            float(spaces.flatten(self.action_space, action)[-1] if isinstance(action, dict) else np.sum(action)),
            self.np_random.random() < 0.15,
            False,
            {},
        )

    def draw(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()


class Walk(gym.Env):
    """A random walk that reuses its observation array. `fault` strikes at this copy's step number `at`."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (2,)), spaces.Discrete(2)

    def __init__(self, fault=None, at=None):
        self.fault, self.at, self.steps, self.place = fault, at, 0, np.zeros(2, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=None if self.fault == "unseeded" else seed)
        self.place[:] = self.np_random.normal(size=2)
        return self.place, {}

    def step(self, action):
        self.steps += 1
        self.place += self.np_random.normal(size=2) + action
        fault = self.fault if self.steps == self.at else None
        if fault == "raise":
            raise RuntimeError("the gearbox broke")
        if fault == "die":
            os._exit(7)
        if fault == "observation":
            self.place[0] = np.nan
        return self.place, {"reward": np.nan, "huge": 3e38}.get(fault, float(self.place[1] > 0)), False, False, {}


class SelfRestoring(Walk):
    """It counts steps across episodes, so no replay could restore it."""

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + self.steps % 3, *rest

    def state_dict(self):
        return {"steps": self.steps, "place": self.place.copy(), "odd": {(1, 2): b"x"}}

    def load_state_dict(self, state):
        assert state["odd"] == {(1, 2): b"x"}
        self.steps, self.place[:] = state["steps"], state["place"]


for task in (Chain, Aim, Recall, Masked, Spaced, Treadmill, Paid):
    gym.register(f"{task.__name__}-v0", task)
for task in (Walk, SelfRestoring):
    gym.register(f"{task.__name__}-v0", task, max_episode_steps=13)


class SignalAt:
    """Sends signals as SIGNAL_AT=STEPS[:NAMES[:parent]] says, which changes nothing in the config."""

    def on_step(self, run):
        steps, names, whom, *_ = (os.environ.get("SIGNAL_AT", "") + "::").split(":")
        count = run.step.count if run.step else 1
        if any(run.steps - count < int(step) <= run.steps for step in steps.split(",") if step):
            for name in (names or "SIGINT").split(","):
                if whom == "parent":  # Wait for it to be passed on.
                    os.kill(os.getppid(), getattr(signal, name))
                    signal.pause()
                else:
                    signal.raise_signal(getattr(signal, name))


class SignalAtUpdate:
    """For an agent that takes no env steps."""

    on_update = SignalAt.on_step


class Witness:
    """Counts its calls, and keeps the steps that it saw in `seen`."""

    seen: ClassVar = []

    def __init__(self, stop_in=None, after=0):
        self.stop_in, self.after, self.calls = stop_in, after, {}

    def note(self, hook, run):
        self.calls[hook] = self.calls.get(hook, 0) + 1
        if hook == self.stop_in and run.steps >= self.after:
            run.stop()

    def on_start(self, run):
        self.seen.clear()
        self.note("start", run)

    def on_step(self, run):
        self.seen.append(run.step)
        self.note("step", run)

    def on_update(self, run):
        self.note("update", run)

    def on_evaluation(self, run):
        run.log("witness/best", max(run.returns))
        self.note("evaluation", run)

    def on_end(self, run):
        (run.run_dir / "witness.txt").write_text(repr((run.status, self.calls)))

    def state_dict(self):
        return self.calls

    def load_state_dict(self, state):
        self.calls = state


class InUnits(gym.Wrapper):
    """Multiplies the reward by 2 ** `reward`, and observation element i by 2 ** `observations[i]`."""

    def __init__(self, env, reward, observations):
        super().__init__(env)
        self.pay, self.factors = 2.0**reward, np.float32(2.0) ** np.resize(observations, env.observation_space.shape)
        self.observation_space = spaces.Box(-np.inf, np.inf, env.observation_space.shape)

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        return np.float32(observation * self.factors), info

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return np.float32(observation * self.factors), reward * self.pay, *rest


class Order(gym.Env):
    """One step, with a nested action. It raises on one that is outside its space or illegal.

    The best is mode 2 and 70 litres for observation +1, and mode 0 and 30 for -1, with the first switch on. With
    `masked`, mode 2 is illegal, and mode 1 is the best for +1.
    """

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Dict(
        litres=spaces.Box(0, 100, (1,)), more=spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)])
    )

    def __init__(self, masked=False):
        self.masked = masked

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.choice([-1, 1]))
        info = {"action_mask": {"more": (np.array([1, 1, 0]), None)}} if self.masked else {}
        return np.float32([self.side]), info

    def step(self, action):
        mode, switches = action["more"]
        assert self.action_space.contains(action)
        assert not (self.masked and mode == 2)
        miss = (action["litres"][0] - 50 - 20 * self.side) / 25
        return np.float32([0]), float(self.side * mode + switches[0] - switches[1] - miss**2), True, False, {}


class Trouble(gym.Env):
    """Episodes of five steps, each kind built to cause one of the diagnoses."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def __init__(self, kind):
        self.kind = kind

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.last = 0, None
        return self.show(), {}

    def step(self, action):
        rewards = {
            "constant": 0.0,
            "noise": self.np_random.normal(),
            "lever": float(action),
            "blind": float(action != self.last),  # Only a policy that varies its action by chance is paid.
            "match": float(action == (self.cue > 0)),
        }
        rewards["faint"] = action * (1 + 4 * rewards["noise"])
        self.time, self.last = self.time + 1, action
        return self.show(), 1e-3 * rewards[self.kind], self.time == 5, False, {}

    def show(self):
        self.cue = 0.0 if self.kind == "blind" else self.np_random.choice([-1.0, 1.0])
        return np.float32([self.cue])


def make_chain(limit=2):
    return gym.wrappers.TimeLimit(Chain(), limit)


class Dial(gym.Env):
    """One step. Each of three settings pays more the nearer the action is to its own number."""

    observation_space = gym.spaces.Discrete(3)

    def __init__(self, count=40):
        self.action_space = gym.spaces.Discrete(count)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.setting = int(self.np_random.integers(3))
        return self.setting, {}

    def step(self, action):
        return self.setting, -(abs(action - 3 - 14 * self.setting) ** 0.5), True, False, {}
