"""Estimates of what an agent's gradient step takes, for choosing a device and for refusing what cannot fit."""

import math

from torch import nn

from rltrain.agents.base import Agent
from rltrain.networks import Head, Net
from rltrain.networks.custom import evaluating
from rltrain.networks.heads import QuantileHead

# How many numbers plain PyTorch holds at once: for each unit at each level, and for each pair of quantiles.
PER_LEVEL = 4
PER_CODE = 4  # For each unit of the code of a set's element, in each layer.
PER_PAIR = 3
PER_KEPT_PAIR = 5  # In each critic, for the backward pass.


def batch_flops(agent: Agent) -> float:
    """The arithmetic of the policy's forward pass over one batch."""
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter, evaluating(agent):
        agent.policy.greedy(agent.spaces.blank(1, agent.policy.memory_size))
    return counter.get_total_flops() * agent.sampling.batch_size * (agent.sampling.sequence_length or 1)


def bytes_per_sample(agent: Agent) -> int:
    """About what a gradient step takes for each sample in its batch."""
    nets = [net for net in agent.modules() if isinstance(net, Net)]
    floats = sum(layer.out_features for layer in agent.modules() if isinstance(layer, nn.Linear))
    for embedding in (net.embedding for net in nets if net.embedding is not None):
        floats += embedding.count * (embedding.code.in_features + PER_LEVEL * embedding.code.out_features)
    critics = len(getattr(agent, "critics", [None]))
    pooled = critics if getattr(agent, "dropped_quantiles", None) is not None else 1
    for head in (module for module in agent.modules() if isinstance(module, Head) and module.compares_all_pairs):
        copies = (PER_PAIR + PER_KEPT_PAIR * critics) * pooled if isinstance(head, QuantileHead) else 2
        floats += copies * head.size**2
    floats += sum(math.prod(shape) for shape in agent.policy.featurizer.shapes)
    codes = agent.network.set_width * (2 + agent.network.set_rounds) * PER_CODE * len(nets)
    floats += sum(leaf.room * (codes // 2 if leaf.form == "edges" else codes) for leaf in agent.spaces.sets.values())
    rows = 1 if agent.on_policy else agent.unrolled_steps
    return rows * (4 * floats + 4 * sum(part.nbytes for part in agent.spaces.blank(1).parts()))
