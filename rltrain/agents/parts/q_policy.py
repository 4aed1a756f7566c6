"""The DQN family's policy: the legal action of highest value."""

import torch
from torch import Tensor

from rltrain.agents.parts.averaged_policy import AveragedPolicy
from rltrain.agents.parts.sequences import Unrolled
from rltrain.networks import Head, Net, losses
from rltrain.networks.features import Featurizer
from rltrain.types import Observation

CLONING_GAP = 0.02  # In scaled returns. Cloning sets a logged action's value a few times this far above the others'.


class QPolicy(AveragedPolicy):
    def __init__(self, featurizer: Featurizer, net: Net, head: Head, dueling: bool) -> None:
        super().__init__(featurizer, net)
        self.head = head
        self.dueling = dueling
        self.memory_size = net.memory_size

    def values(self, obs: Observation[Tensor]) -> Tensor:
        """[B, actions], by the weights that play."""
        return self.head.value(self.per_action(self.played.step(self.featurizer(obs.leaves), obs.memory)[0]))

    def per_action(self, outputs: Tensor) -> Tensor:
        """The network's outputs as [B, actions, head size]. Dueling: Wang et al. (2016), equation 9."""
        outputs = outputs.unflatten(-1, (-1, self.head.size))
        if not self.dueling:
            return outputs
        value = outputs[:, :1]
        advantage = outputs[:, 1:]
        return value + advantage - advantage.mean(1, keepdim=True)

    def best(self, per_action: Tensor, mask: Tensor | None) -> Tensor:
        """The legal action of highest value, as [B, 1]."""
        values = self.head.value(per_action)
        return (values if mask is None else torch.where(mask, values, -torch.inf)).argmax(-1, keepdim=True)

    def outputs(self, obs: Observation[Tensor], unrolled: Unrolled | None = None) -> Tensor:
        """The latest weights' value of each action."""
        features = self.featurizer(obs.leaves)
        outputs = self.net(features) if unrolled is None else unrolled.through(self.net, features)
        return self.head.value(self.per_action(outputs))

    def disagreement(self, outputs: Tensor, mask: Tensor | None, action: Tensor, unit: float) -> Tensor:
        return -select(losses.soft_log_policy(outputs, mask, CLONING_GAP * unit)[:, :, None], action)[:, 0]

    def act_with(self, net: Net, obs: Observation[Tensor], noise: Tensor | None) -> tuple[Tensor, Tensor | None]:
        outputs, memory = net.step(self.featurizer(obs.leaves), obs.memory, noise)
        return self.best(self.per_action(outputs), obs.mask), memory


def select(per_action: Tensor, action: Tensor) -> Tensor:
    """Row `action` [B, 1] of `per_action` [B, actions, size]. Unlike `gather`, its gradient vectorizes."""
    chosen = action == torch.arange(per_action.shape[1], device=action.device)
    return (per_action * chosen[:, :, None]).sum(1)
