"""Estimates of what an agent's gradient step takes, for choosing a device and for refusing what cannot fit."""

import math

from torch import nn

from rltrain.agents.base import Agent
from rltrain.networks import Head
from rltrain.networks.custom import evaluating


def batch_flops(agent: Agent) -> float:
    """The arithmetic of the policy's forward pass over one batch."""
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter, evaluating(agent):
        agent.policy.greedy(agent.spaces.blank(1, agent.policy.memory_size))
    return counter.get_total_flops() * agent.sampling.batch_size * (agent.sampling.sequence_length or 1)


def bytes_per_sample(agent: Agent) -> int:
    """The least that a gradient step takes for each sample in its batch."""
    floats = sum(layer.out_features for layer in agent.modules() if isinstance(layer, nn.Linear))
    floats += sum(2 * head.size**2 for head in agent.modules() if isinstance(head, Head) and head.compares_all_pairs)
    floats += sum(math.prod(shape) for shape in agent.policy.featurizer.shapes)
    rows = 1 if agent.on_policy else agent.unrolled_steps
    return rows * (4 * floats + 4 * sum(part.nbytes for part in agent.spaces.blank(1).parts()))
