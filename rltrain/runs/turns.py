"""Which of a run's candidates is training, and what those before it have left."""

import copy
from dataclasses import dataclass, field

from rltrain.types import State


@dataclass
class Turns:
    current: str | None = None  # None in a run with one candidate.
    winner: str | None = None  # Once all have had their turns. It gets any further steps.
    taken: dict[str, State] = field(default_factory=dict)  # By name: its `steps`, its latest turn's `start` and `end`.
    shelf: dict[str, State] = field(default_factory=dict)  # The whole state of each that may yet go on.

    def state_dict(self) -> State:
        return vars(self)

    @staticmethod
    def of(state: State) -> "Turns":
        return Turns(state["current"], state["winner"], copy.deepcopy(dict(state["taken"])), dict(state["shelf"]))
