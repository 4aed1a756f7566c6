"""The part of an agent's state that `best/` keeps and `init_from=` takes."""

from collections.abc import Mapping

from torch import Tensor

from rltrain.agents.base import Agent
from rltrain.optimizers import Target


def weights_of(agent: Agent) -> dict[str, Tensor]:
    """The networks and observation statistics, without what only this run's optimization needs."""
    kept = {name for name, child in agent.named_children() if not getattr(child, "training_only", False)}
    return {name: tensor for name, tensor in agent.state_dict().items() if name.split(".")[0] in kept}


def load_weights(agent: Agent, weights: dict[str, Tensor]) -> None:
    """Take the tensors that `weights_of` names. Targets start equal to their networks."""
    agent.load_state_dict(agent.state_dict() | {name: weights[name] for name in weights_of(agent)})
    for child in agent.children():
        if isinstance(child, Target):
            child.restart()


def load_policy_weights(agent: Agent, weights: dict[str, Tensor]) -> None:
    """Into an agent that was built only to act."""
    agent.policy.load_state_dict(agent.policy.own_part(part_of(weights, "policy.")))


def joined(parts: Mapping[str, Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """The tensors of several agents, each under its own prefix."""
    return {prefix + name: tensor for prefix, tensors in parts.items() for name, tensor in tensors.items()}


def part_of(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
