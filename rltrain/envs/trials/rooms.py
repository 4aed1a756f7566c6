"""How much room training leaves for each set. It does not depend on the clock."""

import itertools
from collections.abc import Mapping, Sequence

from rltrain.envs.failures import EnvFailure
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.stepping.batch import EnvBatch
from rltrain.envs.trials.play import random_steps
from rltrain.errors import UsageError
from rltrain.spaces import Spaces
from rltrain.spaces.sets import room_for
from rltrain.types import Array

STEPS = 2000
EPISODES = 30
STEADY = 5  # Episodes. A set whose largest size was the same in this many is taken to have that size.


class Sizes:
    """The largest size of each set in each episode."""

    def __init__(self) -> None:
        self._peaks: dict[str, list[int]] = {}
        self._limits: dict[str, int] = {}
        self.episodes = 0

    def see(self, spaces: Spaces, leaves: Sequence[Array]) -> None:
        for number, leaf in spaces.sets.items():
            if leaf.form != "padded":
                peaks = self._peaks.setdefault(leaf.key, [])
                peaks += [0] * (self.episodes + 1 - len(peaks))
                peaks[-1] = max(peaks[-1], int(leaves[number][..., 0].sum()))
                self._limits[leaf.key] = leaf.limit

    def rooms(self, given: Mapping[str, int]) -> dict[str, int]:
        found = {}
        for key, peaks in self._peaks.items():
            is_steady = self.episodes >= STEADY and set(peaks[: self.episodes]) == {max(peaks)} and max(peaks) > 0
            found[key] = max(peaks) if is_steady else room_for(max(peaks), self._limits[key])
            if given.get(key, max(peaks)) < max(peaks):
                raise UsageError(f"env.set_room.{key} is too small, since random play met {max(peaks):,} elements.")
        return found | dict(given)


def lacking(spaces: Spaces, factory: EnvFactory) -> list[str]:
    """The sets whose room is still to be found."""
    return [leaf.key for leaf in spaces.sets.values() if leaf.form != "padded" and leaf.key not in factory.set_room]


def measure(envs: EnvBatch, factory: EnvFactory) -> dict[str, int]:
    """Those sets have the most room that there can be in `envs`, which is one copy."""
    keys = lacking(envs.spaces, factory)
    if factory.restore == "reset":
        raise UsageError(f"With env.restore=reset, no trial can show how large a set gets. Set env.set_room.{keys[0]}.")
    sizes = Sizes()
    envs.start()
    try:
        for step in itertools.islice(random_steps(envs), STEPS):
            sizes.see(envs.spaces, step.obs.leaves)
            sizes.see(envs.spaces, step.next_obs.leaves)
            sizes.episodes += step.ended
            if sizes.episodes == EPISODES:
                break
    except EnvFailure as failure:
        if not failure.skippable:
            raise
        sizes.see(envs.spaces, envs.obs.leaves)  # The run will meet that failure too.
    return sizes.rooms(factory.set_room)
