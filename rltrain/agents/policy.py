"""The part of an agent that acts. Evaluation and `load_policy` need nothing else."""

import torch
from torch import Tensor, nn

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

    def inherit(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Another agent's weights, as a run that starts from them should take them."""
        return weights

    def own_part(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Of a learner's policy weights, those that this policy has when it was built only to act."""
        return weights

    @torch.inference_mode()
    def greedy(self, obs: Observation[Array]) -> tuple[Array, Array | None]:
        """`forward` on arrays, for any batch size."""
        device = next(self.parameters()).device
        action, memory = self(obs.map(lambda part: to_tensor(part, device)), None)
        return to_array(action), None if memory is None else to_array(memory)
