"""SAC's policy: a tanh of a normal for the amounts, times a categorical distribution for each choice."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from rltrain.agents.parts.actor import Actor
from rltrain.networks import Net, losses
from rltrain.networks.distributions import Choices, SquashedGaussian
from rltrain.networks.features import Featurizer
from rltrain.types import Observation

Noise = tuple[Any, Any]
"""Gumbel noise for the choices and normal noise for the amounts. Each is None if the action has no such part."""


class Drawn(NamedTuple):
    action: Tensor  # Gradients flow through its amounts.
    log_probs: list[Tensor]  # That of all choices together, then that of all amounts, for those that there are.


class SquashedPolicy(Actor):
    def __init__(
        self,
        featurizer: Featurizer,
        net: Net,
        trunk: Net | None,
        distribution: SquashedGaussian | None,
        choices: Choices | None,
    ) -> None:
        super().__init__(featurizer, net, trunk)
        self.distribution = distribution
        self.choices = choices

    def act_with(self, net: Net, obs: Observation[Tensor], noise: Any) -> tuple[Tensor, Tensor | None]:
        features, memory = self.read(obs)
        outputs = net(features)
        if noise is not None:
            return self.sample(outputs, obs.mask, noise).action, memory
        logits, gaussian = self.split(outputs)
        parts = [] if self.choices is None else [self.choices.mode(logits, obs.mask)]
        parts += [] if self.distribution is None else [self.distribution.mode(gaussian)]
        return _join(parts), memory

    def sample(self, outputs: Tensor, mask: Tensor | None, noise: Noise) -> Drawn:
        logits, gaussian = self.split(outputs)
        parts = []
        log_probs = []
        if self.choices is not None:
            parts.append(self.choices.sample(logits, mask, noise[0]))
            log_probs.append(self.choices.log_prob_and_entropy(logits, mask, parts[0])[0])
        if self.distribution is not None:
            amounts, log_prob = self.distribution.sample(gaussian, noise[1])
            parts.append(amounts)
            log_probs.append(log_prob)
        return Drawn(_join(parts), log_probs)

    def disagreement(self, outputs: Tensor, mask: Tensor | None, action: Tensor, unit: float) -> Tensor:
        logits, gaussian = self.split(outputs)
        count = 0 if self.choices is None else len(self.choices.sizes)
        parts = [] if self.choices is None else [self.choices.disagreement(logits, mask, action[:, :count])]
        if (normal := self.distribution) is not None:
            parts.append(losses.amount_error(normal.mode(gaussian), normal.log_std(gaussian), action[:, count:]))
        return torch.stack(parts).sum(0)

    def probabilities(self, obs: Observation[Tensor]) -> Tensor | None:
        logits, _ = self.split(self.played(self.read(obs)[0]))
        return None if self.choices is None else self.choices.probabilities(logits, obs.mask)

    def split(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The network's outputs for the choices, and those for the amounts."""
        if self.choices is None:
            return outputs[:, :0], outputs
        return outputs[:, : self.choices.size], outputs[:, self.choices.size :]


def _join(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat([parts[0].float(), parts[1]], 1)
