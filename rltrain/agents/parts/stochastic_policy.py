"""The policy of PPO and of cloning: a distribution over actions, and perhaps the value of the state."""

from typing import Any

import torch
from torch import Tensor

from rltrain.agents.parts.sequences import Unrolled
from rltrain.agents.policy import Policy
from rltrain.networks import Net, NetworkSettings
from rltrain.networks.distributions import Choices, Gaussian, Product
from rltrain.networks.features import Featurizer
from rltrain.networks.picking import Picks
from rltrain.spaces.actions import Actions
from rltrain.types import Observation


class StochasticPolicy(Policy):
    """The actor and the critic. The critic is here because its recurrent state has to follow each episode too."""

    def __init__(
        self,
        featurizer: Featurizer,
        network: NetworkSettings,
        distribution: Choices | Gaussian | Product,
        shared: bool,
        critic: bool,
    ) -> None:
        """Without `critic`, it has one only if that shares the actor's network or its recurrent state."""
        super().__init__(featurizer)
        self.distribution = distribution
        actor_outputs = (distribution.size, 0.01)
        critic_outputs = (1, 1.0)
        if shared:
            outputs = [[actor_outputs, critic_outputs]]
        else:
            outputs = [[actor_outputs], [critic_outputs]] if critic or network.memory else [[actor_outputs]]
        choices = distribution.choices if isinstance(distribution, Product) else distribution
        self._choices = [choices] if isinstance(choices, Choices) else []  # In a list, so that it is not a child again.
        picks = next((Picks(sum(own.sizes[: own.pick])) for own in self._choices if own.pick is not None), None)
        self._is_shared = shared
        self.nets = torch.nn.ModuleList([Net(network, featurizer.shapes, outputs[0], picks=picks)])
        self.nets += [
            Net(network, featurizer.shapes, own, extra_inputs=featurizer.overview_size) for own in outputs[1:]
        ]
        self.memory_size = sum(net.memory_size for net in self._nets())

    def forward(self, obs: Observation[Tensor], noise: Tensor | None) -> tuple[Tensor, Tensor | None]:
        if obs.memory is None:
            outputs = self._actors_part(self.nets[0](self.featurizer(obs.leaves)))
            memory = None
        else:
            outputs, _, memory = self.both(obs)
        if noise is None:
            return self.distribution.mode(outputs, obs.mask), memory
        return self.distribution.sample(outputs, obs.mask, noise), memory

    def both(self, obs: Observation[Tensor], restart: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor | None]:
        """The distribution's inputs, the value and the next state. With `restart` [T, B], rows are sequences."""
        features = self.featurizer(obs.leaves)
        nets = self._nets()
        memory = None
        if obs.memory is None:
            outputs = [nets[0](features)]
            outputs += [critic(features, extra=self.featurizer.overview(obs.leaves)) for critic in nets[1:]]
        elif restart is None:
            steps = [
                net.step(features, state) for net, state in zip(nets, obs.memory.chunk(len(nets), -1), strict=True)
            ]
            outputs = [step[0] for step in steps]
            memory = torch.cat([step[1] for step in steps], -1)
        else:
            states = obs.memory.chunk(len(nets), -1)
            outputs = [net.unroll(features, state, restart) for net, state in zip(nets, states, strict=True)]
        return self._actors_part(outputs[0]), outputs[-1][:, -1], memory

    def outputs(self, obs: Observation[Tensor], unrolled: Unrolled | None = None) -> Tensor:
        return self.both(obs, None if unrolled is None else unrolled.restart)[0]

    def disagreement(self, outputs: Tensor, mask: Tensor | None, action: Tensor, unit: float) -> Tensor:
        return self.distribution.disagreement(outputs, mask, action)

    def probabilities(self, obs: Observation[Tensor]) -> Tensor | None:
        if not self._choices:
            return None
        outputs = self.both(obs)[0]
        logits = self.distribution.split(outputs)[0] if isinstance(self.distribution, Product) else outputs
        return self._choices[0].probabilities(logits, obs.mask)

    def own_part(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: x for name, x in weights.items() if len(self.nets) == 2 or not name.startswith("nets.1.")}

    def _actors_part(self, outputs: Tensor) -> Tensor:
        return outputs[:, :-1] if self._is_shared else outputs

    def _nets(self) -> list[Any]:
        return list(self.nets)


def distribution_for(
    actions: Actions, initial_std: float, ordered: bool = False, pick: int | None = None
) -> Choices | Gaussian | Product:
    if actions.sizes and actions.low:
        return Product(Choices(actions.sizes, ordered, pick), Gaussian(len(actions.low), initial_std))
    return Choices(actions.sizes, ordered, pick) if actions.sizes else Gaussian(len(actions.low), initial_std)
