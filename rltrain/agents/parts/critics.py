"""Networks that value an action in a state."""

import torch
from torch import Tensor, nn

from rltrain.networks.features import Features
from rltrain.networks.layers import batch_statistics
from rltrain.spaces.actions import Actions


class Critics(nn.ModuleList):
    def forward(self, features: Features, action: Tensor) -> Tensor:
        """[critics, B, head size]"""
        return torch.stack([net(features, extra=action) for net in self])


class CriticsAndTrunk(nn.Module):
    """What the critics' loss trains, in an agent with memory."""

    def __init__(self, critics: Critics, trunk: nn.Module) -> None:
        super().__init__()
        self.critics = critics
        self.trunk = trunk

    def forward(self, features: Features, action: Tensor) -> Tensor:
        return self.critics(features, action)


def jointly(critics: nn.Module, now: tuple[Features, Tensor], later: tuple[Features, Tensor]) -> tuple[Tensor, ...]:
    """The outputs for both sets of features and actions, from one batch.

    The next actions come from a newer policy than the stored ones. Batch normalization by the statistics of either
    set alone would misjudge the other (Bhatt et al., 2024, CrossQ).
    """
    features = tuple(torch.cat(pair) for pair in zip(now[0], later[0], strict=True))
    with batch_statistics(critics):
        return critics(features, torch.cat([now[1], later[1]])).chunk(2, 1)


class ActionCode(nn.Module):
    """An action as a critic reads it: each choice one-hot, and then the amounts."""

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self.choice_count = len(actions.sizes)
        self.size = sum(actions.sizes) + len(actions.low)
        columns = [(choice, option) for choice, size in enumerate(actions.sizes) for option in range(size)]
        if columns:
            self.choice = nn.Buffer(torch.tensor([choice for choice, _ in columns]), persistent=False)
            self.option = nn.Buffer(torch.tensor([option for _, option in columns]), persistent=False)

    def forward(self, action: Tensor) -> Tensor:
        if not self.choice_count:
            return action
        one_hot = (action.index_select(1, self.choice) == self.option).float()
        return torch.cat([one_hot, action[:, self.choice_count :].float()], 1)
