"""The part of an agent that acts. Evaluation and `load_policy` need nothing else."""

from typing import Any

import optree
import torch
from torch import Tensor, nn

from rltrain.agents.parts.sequences import Unrolled
from rltrain.kernels import to_array, to_tensor
from rltrain.networks.features import Featurizer
from rltrain.types import Array, Observation


class Policy(nn.Module):
    """Actions are [B, elements], in the units of `rltrain.spaces`."""

    def __init__(self, featurizer: Featurizer) -> None:
        super().__init__()
        self.featurizer = featurizer
        self.memory_size = 0

    def forward(self, obs: Observation[Tensor], noise: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The actions and the next recurrent state, if there is one. With no noise, the actions are greedy."""
        raise NotImplementedError

    @torch.no_grad()
    def explore(self, obs: Observation[Tensor], noise: Tensor | None) -> tuple[Tensor, ...]:
        """`forward`, in the form that a kernel takes."""
        return tuple(output for output in self(obs, noise) if output is not None)

    def outputs(self, obs: Observation[Tensor], unrolled: Unrolled | None = None) -> Tensor:
        """What `disagreement` reads, for each row. With memory, the rows are those of `unrolled`."""
        raise NotImplementedError

    def disagreement(self, outputs: Tensor, mask: Tensor | None, action: Tensor, unit: float) -> Tensor:
        """The loss for cloning each row's `action`. `unit` is what a scaled return of 1 is to this agent."""
        raise NotImplementedError

    def inherit(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Another agent's weights, as a run that starts from them should take them."""
        return weights

    def own_part(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Of a learner's policy weights, those that this policy has when it was built only to act."""
        return weights

    def probabilities(self, obs: Observation[Tensor]) -> Tensor | None:
        """Of each option of each choice in turn, as in a mask, if the policy has them."""
        return None

    def greedy(self, obs: Observation[Array]) -> tuple[Array, Array | None]:
        return self.on_arrays(obs, None)

    @torch.inference_mode()
    def on_arrays(self, obs: Observation[Array], noise: Any) -> tuple[Array, Array | None]:
        """`forward`, for any batch size."""
        action, memory = self(self.tensors(obs), self.tensors(noise))
        return to_array(action), None if memory is None else to_array(memory)

    def tensors(self, arrays: Any) -> Any:
        """A record of arrays, such as an observation or some noise, on this policy's device."""
        device = next(self.parameters()).device
        return optree.tree_map(lambda array: to_tensor(array, device), arrays)
