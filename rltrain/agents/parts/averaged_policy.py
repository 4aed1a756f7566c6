"""A policy that can play with a moving average of its weights."""

import torch
from torch import Tensor

from rltrain.agents.policy import Policy
from rltrain.networks import Net
from rltrain.networks.features import Featurizer
from rltrain.optimizers import Target
from rltrain.types import Clock, Observation

# Where an agent's state has each set of weights.
LATEST = "policy.net."
AVERAGE = "policy.average.network."
LAG = 8  # The average trails by at most the updates so far over this, so that short runs do not play stale.


class AveragedPolicy(Policy):
    """Training explores with `net`. Everything else plays with `average`, if there is one."""

    def __init__(self, featurizer: Featurizer, net: Net) -> None:
        super().__init__(featurizer)
        self.net = net
        self.average: Target | None = None

    @property
    def played(self) -> Net:
        return self.net if self.average is None else self.average.network

    def act_with(self, net: Net, obs: Observation[Tensor], noise: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """`forward`, with either set of weights."""
        raise NotImplementedError

    def forward(self, obs: Observation[Tensor], noise: Tensor | None) -> tuple[Tensor, Tensor | None]:
        return self.act_with(self.played, obs, noise)

    @torch.no_grad()
    def explore(self, obs: Observation[Tensor], noise: Tensor | None) -> tuple[Tensor, ...]:
        return tuple(output for output in self.act_with(self.net, obs, noise) if output is not None)

    def move_average(self, step: Tensor | None) -> None:
        if self.average is not None and step is not None:
            self.average.follow(step)

    def inherit(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Another agent's weights, with those that it played with in each of this policy's networks."""
        played = AVERAGE if any(name.startswith(AVERAGE) for name in weights) else LATEST
        network = {name.removeprefix(played): x for name, x in weights.items() if name.startswith(played)}
        rest = {name: x for name, x in weights.items() if not name.startswith((LATEST, AVERAGE))}
        places = [LATEST] if self.average is None else [LATEST, AVERAGE]
        return rest | {place + name: x for place in places for name, x in network.items()}


def average_step(rate: float | None, clock: Clock) -> float | None:
    """The fraction of the way that the average moves at this update."""
    return rate and max(rate, LAG / (LAG + clock.updates))
