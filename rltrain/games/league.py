"""A self-play run's earlier checkpoints, against which each later one earns its rating. Random play is rated 0."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import safetensors.torch

from rltrain.games.lineup import Cast, Understudies
from rltrain.games.referee import Card, Match, Referee
from rltrain.measures import RANDOM, matches
from rltrain.types import State

KEPT = 3


class Checkpoint(NamedTuple):
    step: int
    rating: float
    weights: bytes


class League:
    def __init__(self, understudies: Understudies) -> None:
        self.checkpoints: list[Checkpoint] = []
        self._understudies = understudies

    def matches(self, referee: Referee, own: Cast, but: int | None = None) -> Iterator[Match]:
        """Against each checkpoint, `but` for the one of that step."""
        for step, _, weights in self.checkpoints:
            if step != but:
                rival = self._understudies.take(safetensors.torch.load(weights))
                yield from referee.matches(own, f"step {step:,}", rival, checkpoint=step)

    def rated(self, card: Card, referee: Referee, own: Cast, step: int) -> Card:
        """A win by the game's whole stake is 1 point, and a narrower one less, so that a rating follows the return."""
        card = card._replace(matches=[*card.matches, *self.matches(referee, own, but=step)])
        known = {checkpoint.step: checkpoint.rating for checkpoint in self.checkpoints}
        rivals: list[float] = []
        points: list[float] = []
        for match in card.matches:
            if match.checkpoint is not None or match.against == RANDOM:
                rivals += [0.0 if match.checkpoint is None else known[match.checkpoint]] * len(match.margins)
                points += np.clip(0.5 + match.margins / referee.game.stake / 2, 0, 1).tolist()
        return card.noting({matches.RATING: matches.rating(rivals, points)})

    def admit(self, checkpoint: Checkpoint) -> None:
        """It keeps the newest and the best, and otherwise spreads them over the run."""
        kept = self.checkpoints = [*(x for x in self.checkpoints if x.step != checkpoint.step), checkpoint]
        if len(kept) > KEPT:
            best = max(kept, key=lambda x: x.rating)
            steps = [0, *(x.step for x in kept)]
            gaps = {i: steps[i + 2] - steps[i] for i in range(len(kept) - 1) if kept[i] is not best}
            del kept[min(gaps, key=gaps.__getitem__)]

    def state_dict(self) -> State:
        return {"checkpoints": list(map(list, self.checkpoints))}

    def load_state_dict(self, state: State) -> None:
        self.checkpoints = [Checkpoint(*saved) for saved in state["checkpoints"]]
