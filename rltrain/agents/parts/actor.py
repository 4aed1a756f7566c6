"""What the policies of SAC and the DDPG family share: the features that the actor and the critics both read."""

import torch
from torch import Tensor

from rltrain.agents.parts.averaged_policy import AveragedPolicy
from rltrain.agents.parts.sequences import Rows, Unrolled
from rltrain.networks import Net
from rltrain.networks.features import Features, Featurizer
from rltrain.types import Observation


class Actor(AveragedPolicy):
    """With memory, one recurrent `trunk` sums up the episode so far, for the actor and the critics alike.

    Only the critics' loss trains it, and it has no target copy, like the image encoder of DrQ-v2 (Yarats et al., 2022).
    """

    def __init__(self, featurizer: Featurizer, net: Net, trunk: Net | None) -> None:
        super().__init__(featurizer, net)
        self.trunk = trunk
        self.memory_size = 0 if trunk is None else trunk.memory_size

    def read(self, obs: Observation[Tensor]) -> tuple[Features, Tensor | None]:
        """The features, and the next recurrent state."""
        features = self.featurizer(obs.leaves)
        if self.trunk is None:
            return features, None
        summary, memory = self.trunk.step(features, obs.memory)
        return (_beside(summary, features),), memory

    def read_unrolled(self, unrolled: Unrolled) -> Tensor:
        assert self.trunk is not None
        features = self.featurizer(unrolled.obs.leaves)
        return _beside(unrolled.through(self.trunk, features), features)

    def read_steps(self, rows: Rows) -> tuple[Features, Features]:
        """The features at each step, and those that it bootstraps from."""
        if isinstance(rows, Unrolled):
            features = self.read_unrolled(rows)
            return (rows.now(features),), (rows.later(features.detach()),)
        return self.featurizer(rows.steps.obs.leaves), self.featurizer(rows.steps.next_obs.leaves)

    def outputs(self, obs: Observation[Tensor], unrolled: Unrolled | None = None) -> Tensor:
        return self.net(self.read(obs)[0] if unrolled is None else (self.read_unrolled(unrolled).detach(),))


def _beside(summary: Tensor, features: Features) -> Tensor:
    """The summary, and then the present observation apart from its images."""
    return torch.cat([summary, *(part for part in features if part.dim() == 2)], 1)
