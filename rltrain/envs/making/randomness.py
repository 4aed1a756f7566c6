"""Envs that draw random numbers from anywhere but their `np_random`.

While a copy of such an env runs, it has states of its own in the process's generators and in its spaces, seeded for
each episode. So neither other copies nor evaluations can change what it draws, and a replay draws the same again.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from gymnasium import Space, spaces

from rltrain.envs.making.wrappers import Env, layers
from rltrain.randomness import generators
from rltrain.randomness.generators import Source
from rltrain.types import State

T = TypeVar("T")

SPACES = "spaces"
TRIAL_STEPS = 2000
TRIAL_STEPS_EACH = 20  # With many copies, the trial lasts this long for each.
REVIEW_STEPS = 250


class Usage:
    """Which sources some copies of an env draw on. Swapping states takes time, so only those are swapped.

    All are swapped for a trial. After that, a look now and then at the others shows whether one has been drawn on.
    """

    def __init__(self, copies: int, watch: bool) -> None:
        self.swapped = [*generators.sources(), SPACES] if watch else []
        self.members: dict[int, OwnGenerators] = {}
        self.on_trial = watch
        self.used: set[str] = set()
        self.steps_left = max(TRIAL_STEPS, TRIAL_STEPS_EACH * copies) if watch else math.inf  # Until the next review.
        self._untouched = {name: source.fingerprint(source.get()) for name, source in generators.sources().items()}

    def review(self) -> None:
        for member in self.members.values():
            member.note_use()
            if any(member.sources[SPACES].get()):
                self.used.add(SPACES)
        self.used.update(self._drawn_unswapped())
        self.swapped = sorted(self.used)
        self.on_trial = False
        self.steps_left = REVIEW_STEPS

    def state_dict(self) -> State:
        drawn = self._drawn_unswapped()
        shared = {name: state for name, state in generators.state_dict().items() if name in drawn} if drawn else {}
        return {"trial": self.on_trial, "used": sorted(self.used), "steps_left": self.steps_left, "shared": shared}

    def load_state_dict(self, state: State) -> None:
        self.on_trial = state["trial"]
        self.used = set(state["used"])
        self.steps_left = state["steps_left"]
        self.swapped = self.swapped if self.on_trial else sorted(self.used)

    def _drawn_unswapped(self) -> list[str]:
        unswapped = {name: source for name, source in generators.sources().items() if name not in self.swapped}
        return [name for name, it in unswapped.items() if it.fingerprint(it.get()) != self._untouched.get(name)]


class OwnGenerators:
    """One copy's states."""

    def __init__(self, env: Env, usage: Usage) -> None:
        self.usage = usage
        self.sources = generators.sources() | {SPACES: _spaces_source(env)}
        self._seed = 0
        self._states: dict[str, Any] = {}
        self._untouched: dict[str, bytes] = {}

    def begin_episode(self, seed: int) -> None:
        self.note_use()
        self._seed = seed
        self._states = {}

    def call(self, function: Callable[[Any], T], argument: Any) -> T:
        outside = []
        for name in self.usage.swapped:
            if source := self.sources.get(name) or generators.sources().get(name):
                if name not in self._states:
                    self._states[name] = source.fresh(self._seed)
                    if self.usage.on_trial:
                        self._untouched[name] = source.fingerprint(self._states[name])
                outside.append((name, source, source.get()))
                source.put(self._states[name])
        try:
            return function(argument)
        finally:
            for name, source, state in outside:
                self._states[name] = source.get()
                source.put(state)

    def note_use(self) -> None:
        while self._untouched:
            name, fingerprint = self._untouched.popitem()
            if name not in self.usage.used and self.sources[name].fingerprint(self._states[name]) != fingerprint:
                self.usage.used.add(name)

    def state_dict(self) -> State:
        return {name: source.dump(self._states[name]) for name, source in self.sources.items() if name in self._states}

    def load_state_dict(self, state: State) -> None:
        self._states |= {name: source.load(state[name]) for name, source in self.sources.items() if name in state}


def forget_space_generators(env: Env) -> None:
    """Spaces are often attributes of the class, so what one copy left in them would reach the next."""
    source = _spaces_source(env)
    source.put(source.fresh(0))


def _spaces_source(env: Env) -> Source:
    """A space with no generator makes one when it is first sampled, and `generators.seeded` gives that a seed."""
    holders = [holder for layer in layers(env) for holder in (layer, *type(layer).__mro__)]
    values = [value for holder in holders for value in vars(holder).values() if isinstance(value, Space)]
    found = list({id(space): space for value in values for space in _with_subspaces(value)}.values())

    def put(states: list[Any]) -> None:
        for space, generator in zip(found, states, strict=False):
            space._np_random = generator

    return Source(
        get=lambda: [space._np_random for space in found],
        put=put,
        fresh=lambda seed: [None] * len(found),
        dump=lambda states: [generator and generator.bit_generator.state for generator in states],
        load=lambda saved: [state and np.random.Generator(generators.bit_generator(state)) for state in saved],
    )


def _with_subspaces(space: Space[Any]) -> Iterator[Space[Any]]:
    yield space
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for child in space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces:
            yield from _with_subspaces(child)
