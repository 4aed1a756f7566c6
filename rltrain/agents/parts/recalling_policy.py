"""A policy together with what `env.history` and `env.clock` add to its observations."""

import torch
from torch import Tensor

from rltrain.agents.policy import Policy
from rltrain.spaces.recall import Recall
from rltrain.types import Observation


class RecallingPolicy(Policy):
    """It takes the env's own observations, and keeps what it recalls in its memory."""

    def __init__(self, policy: Policy, recall: Recall) -> None:
        super().__init__(policy.featurizer)
        self.policy = policy
        self.recall = recall
        self.memory_size = recall.memory_size + policy.memory_size

    def forward(self, obs: Observation[Tensor], noise: Tensor | None) -> tuple[Tensor, Tensor | None]:
        shown = self.recall.show(obs, torch)
        action, memory = self.policy(shown, noise)
        return action, self.recall.remember(shown, action, memory, torch)
