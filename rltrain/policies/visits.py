"""The observations that a policy meets as it plays."""

from typing import Any

import numpy as np
import optree

from rltrain.types import Array, Observation

MOST_BYTES = 200_000_000


class Visits:
    """Once they fill the room, every other one is dropped, so that those kept still span the episodes."""

    def __init__(self) -> None:
        self._kept: list[Observation[Array]] = []
        self.calls = 0
        self._every = 1

    def add(self, obs: Observation[Array]) -> None:
        if self._kept and [x.shape[1:] for x in self._kept[0].leaves] != [x.shape[1:] for x in obs.leaves]:
            self._kept = []  # A set has outgrown its room, so the episodes have begun again.
        if self.calls % self._every == 0:
            self._kept.append(obs.map(np.copy))
            if len(self._kept) * sum(part.nbytes for part in obs.parts()) > MOST_BYTES:
                self._kept, self._every = self._kept[::2], 2 * self._every
        self.calls += 1

    def joined(self) -> Observation[Array]:
        joined: Any = optree.tree_map(lambda *parts: np.concatenate(parts), *self._kept)  # type: ignore[arg-type]
        return joined
