"""Getting an agent's kernels ready for a backend."""

from collections.abc import Callable

from torch import nn

from rltrain.agents.base import Agent
from rltrain.kernels import Kernel
from rltrain.networks import Net
from rltrain.optimizers import TorchRule


def rehearse(agent: Agent, calls: Callable[[], object]) -> list[Kernel]:
    """Make `calls` on example data, so that the agent's kernels know their shapes, and leave no trace of it."""
    before = {name: tensor.clone() for name, tensor in agent.state_dict().items()}
    calls()
    agent.load_state_dict(before)
    return kernels_of(agent)


def kernels_of(agent: Agent) -> list[Kernel]:
    return [value for value in vars(agent).values() if isinstance(value, Kernel)]


def side_effect(agent: Agent) -> str | None:
    """What a user's encoder does outside torch, if anything."""
    return next(
        (net.encoders.side_effect for net in agent.modules() if isinstance(net, Net) and net.encoders.side_effect), None
    )


def own_encoders(agent: Agent) -> list[nn.Module]:
    """Those that the user wrote."""
    return [x for net in agent.modules() if isinstance(net, Net) and net.encoders.is_custom for x in net.encoders]


def is_traceable(agent: Agent) -> bool:
    return not side_effect(agent) and not any(isinstance(module, TorchRule) for module in agent.modules())
