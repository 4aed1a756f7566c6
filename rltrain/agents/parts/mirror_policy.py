"""The policy of magnetic mirror descent: a prior over the actions, tilted toward those of higher value."""

import torch
from torch import Tensor, nn

from rltrain.agents.parts.averaged_policy import AveragedPolicy
from rltrain.agents.parts.sequences import Unrolled
from rltrain.networks import Net, NetworkSettings
from rltrain.networks.distributions import Choices
from rltrain.networks.features import Featurizer
from rltrain.types import Observation


class MirrorPolicy(AveragedPolicy):
    def __init__(
        self, featurizer: Featurizer, network: NetworkSettings, options: int, entropy_coef: float, inertia: float
    ) -> None:
        super().__init__(featurizer, Net(network, featurizer.shapes, [(options, 0.01), (options, 0.01), (1, 0.01)]))
        self.distribution = Choices((options,))
        self.memory_size = self.net.memory_size
        self.entropy_coef = nn.Buffer(torch.tensor(float(entropy_coef)))
        self.inertia = inertia

    def heads(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The prior's logits and each action's value. A shared term moves the values of untried actions too."""
        prior, advantage, shared = outputs.split([self.distribution.size, self.distribution.size, 1], -1)
        return prior, shared + advantage

    def tilted(self, prior: Tensor, q: Tensor) -> Tensor:
        """The logits that maximize the value, plus `entropy_coef` times the entropy, less `inertia` times the KL
        divergence from the prior (Sokota et al., 2023, with a uniform magnet)."""
        return (self.inertia * prior + q) / (self.inertia + self.entropy_coef)

    def read(self, net: Net, obs: Observation[Tensor]) -> tuple[Tensor, Tensor, Tensor | None]:
        """The logits to act on, the values, and the next recurrent state."""
        outputs, memory = net.step(self.featurizer(obs.leaves), obs.memory)
        prior, q = self.heads(outputs)
        return self.tilted(prior, q), q, memory

    def act_with(self, net: Net, obs: Observation[Tensor], noise: Tensor | None) -> tuple[Tensor, Tensor | None]:
        logits, _, memory = self.read(net, obs)
        if noise is None:
            return self.distribution.mode(logits, obs.mask), memory
        return self.distribution.sample(logits, obs.mask, noise), memory

    def probabilities(self, obs: Observation[Tensor]) -> Tensor:
        return self.distribution.probabilities(self.read(self.played, obs)[0], obs.mask)

    def outputs(self, obs: Observation[Tensor], unrolled: Unrolled | None = None) -> Tensor:
        features = self.featurizer(obs.leaves)
        return self.tilted(
            *self.heads(self.net(features) if unrolled is None else unrolled.through(self.net, features))
        )

    def disagreement(self, outputs: Tensor, mask: Tensor | None, action: Tensor, unit: float) -> Tensor:
        return self.distribution.disagreement(outputs, mask, action)
