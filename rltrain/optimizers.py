"""Gradient descent that can be traced: backward, clipping and the step are plain tensor operations.

A network's parameters are views of one flat vector, so a step is a few operations however many layers there are.
The rules match their namesakes in `torch.optim`.
"""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from rltrain.marks.ranges import Decay, NonNegative, Positive


def flatten_parameters(network: nn.Module) -> Tensor:
    """Move the parameters into one vector, and leave views of it in their place."""
    parameters = list(network.parameters())
    flat = torch.cat([parameter.detach().reshape(-1) for parameter in parameters])
    for parameter, part in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
        parameter.data = part.view(parameter.shape)
    return flat


def _frozen_places(network: nn.Module) -> Tensor | None:
    """Where the flat vector holds weights that are not trained, if it does."""
    parameters = list(network.parameters())
    if all(parameter.requires_grad for parameter in parameters):
        return None
    places = [torch.full((p.numel(),), not p.requires_grad, device=p.device) for p in parameters]
    return nn.Buffer(torch.cat(places), persistent=False)


class Rule(nn.Module):
    """Turns a gradient into a change of the weights. Its state is in buffers."""

    def step(self, weights: Tensor, gradient: Tensor, lr: Tensor) -> None:
        raise NotImplementedError


class SGD(Rule):
    def __init__(self, weights: Tensor, *, momentum: Decay, weight_decay: NonNegative) -> None:
        super().__init__()
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.velocity = nn.Buffer(torch.zeros_like(weights))

    def step(self, weights: Tensor, gradient: Tensor, lr: Tensor) -> None:
        self.velocity.mul_(self.momentum).add_(gradient + self.weight_decay * weights)
        weights.sub_(lr * self.velocity)


class RMSprop(Rule):
    def __init__(
        self,
        weights: Tensor,
        *,
        alpha: Decay,
        eps: Positive,
        momentum: Decay,
        centered: bool,
        weight_decay: NonNegative,
    ) -> None:
        super().__init__()
        self.alpha = alpha
        self.eps = eps
        self.momentum = momentum
        self.centered = centered
        self.weight_decay = weight_decay
        self.mean = nn.Buffer(torch.zeros_like(weights))
        self.square = nn.Buffer(torch.zeros_like(weights))
        self.velocity = nn.Buffer(torch.zeros_like(weights))

    def step(self, weights: Tensor, gradient: Tensor, lr: Tensor) -> None:
        gradient = gradient + self.weight_decay * weights
        self.mean.lerp_(gradient, 1 - self.alpha)
        self.square.lerp_(gradient.square(), 1 - self.alpha)
        variance = (self.square - self.mean.square()).clamp(min=0) if self.centered else self.square
        self.velocity.mul_(self.momentum).add_(gradient / (variance.sqrt() + self.eps))
        weights.sub_(lr * self.velocity)


class Adam(Rule):
    def __init__(
        self, weights: Tensor, *, betas: tuple[Decay, Decay], eps: Positive, weight_decay: NonNegative
    ) -> None:
        super().__init__()
        self.beta1, self.beta2 = betas
        self.eps = eps
        self.weight_decay = weight_decay
        self.mean = nn.Buffer(torch.zeros_like(weights))
        self.square = nn.Buffer(torch.zeros_like(weights))
        # The bias corrections 1 - beta ** t, kept as running averages of 1.
        self.mean_bias = nn.Buffer(weights.new_zeros(()))
        self.square_bias = nn.Buffer(weights.new_zeros(()))

    def step(self, weights: Tensor, gradient: Tensor, lr: Tensor) -> None:
        if self.weight_decay:
            gradient = self.decay(weights, gradient, lr)
        self.mean_bias.add_((1 - self.beta1) * (1 - self.mean_bias))
        self.square_bias.add_((1 - self.beta2) * (1 - self.square_bias))
        self.mean.add_(gradient - self.mean, alpha=1 - self.beta1)
        self.square.add_(gradient.square() - self.square, alpha=1 - self.beta2)
        size = lr / self.mean_bias
        correction = self.square_bias.rsqrt()
        weights.sub_(size * self.mean / (self.square.sqrt() * correction + self.eps))

    def decay(self, weights: Tensor, gradient: Tensor, lr: Tensor) -> Tensor:
        return gradient + self.weight_decay * weights


class AdamW(Adam):
    def decay(self, weights: Tensor, gradient: Tensor, lr: Tensor) -> Tensor:
        weights.mul_(1 - lr * self.weight_decay)
        return gradient


class TorchRule(Rule):
    """Any `torch.optim.Optimizer`. It cannot be traced, so the run is eager."""

    def __init__(self, parameters: list[nn.Parameter], optimizer: torch.optim.Optimizer) -> None:
        super().__init__()
        self.trained = parameters
        self.inner = optimizer
        self.register_state_dict_post_hook(TorchRule._save_state)
        self.register_load_state_dict_pre_hook(TorchRule._load_state)

    def step(self, weights: Tensor, gradient: Tensor, lr: Tensor) -> None:
        for parameter, part in zip(self.trained, gradient.split([p.numel() for p in self.trained]), strict=True):
            parameter.grad = part.view(parameter.shape)
        for group in self.inner.param_groups:
            group["lr"] = lr.item()
        self.inner.step()

    def _save_state(self, destination: dict[str, Any], prefix: str, *_: Any) -> None:
        for index, state in self.inner.state_dict()["state"].items():
            for name, value in state.items():
                if isinstance(value, Tensor):
                    destination[f"{prefix}{index}:tensor:{name}"] = value
                elif value is not None:
                    dtype = torch.float64 if isinstance(value, float) else None
                    destination[f"{prefix}{index}:python:{name}"] = torch.tensor(value, dtype=dtype)

    def _load_state(self, source: dict[str, Any], prefix: str, *_: Any) -> None:
        state: dict[int, dict[str, Any]] = {}
        for key in [key for key in source if key.startswith(prefix)]:
            index, kind, name = key.removeprefix(prefix).split(":", 2)
            value = source.pop(key)
            state.setdefault(int(index), {})[name] = value.clone() if kind == "tensor" else value.tolist()
        self.inner.load_state_dict({**self.inner.state_dict(), "state": state})


RuleFactory = Callable[..., Rule | torch.optim.Optimizer]
"""A `functools.partial` of a rule or of a `torch.optim` class, as Hydra builds it."""


class Optimizer(nn.Module):
    """Trains one network, which must already be on its device."""

    training_only = True

    def __init__(
        self, network: nn.Module, rule: RuleFactory, clip_norm: float | None = None, clip_value: float | None = None
    ) -> None:
        super().__init__()
        self.clip_norm = clip_norm
        self.clip_value = clip_value
        self.weights = nn.Buffer(flatten_parameters(network), persistent=False)
        self._networks = [network]  # In a list, so that the network is not saved a second time under this module.
        self.frozen = _frozen_places(network)
        kind = getattr(rule, "func", rule)
        if isinstance(kind, type) and issubclass(kind, Rule):
            self.rule: Rule = rule(self.weights)  # type: ignore[assignment]
        else:
            parameters = list(network.parameters())
            self.rule = TorchRule(parameters, rule(parameters, lr=1.0))  # type: ignore[arg-type]

    @property
    def network(self) -> nn.Module:
        return self._networks[0]

    def restart(self) -> None:
        """Forget the gradients so far. Every rule starts from zeros."""
        for state in self.rule.buffers():
            state.zero_()
        if isinstance(self.rule, TorchRule):
            self.rule.inner.state.clear()

    def minimize(self, loss: Tensor, lr: Tensor) -> Tensor:
        """One step down `loss`. Gives the gradient's norm before clipping."""
        parameters = list(self.network.parameters())
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        found = iter(torch.autograd.grad(loss, trained, materialize_grads=True))
        with torch.no_grad():
            parts = [next(found) if p.requires_grad else torch.zeros_like(p) for p in parameters]
            gradient = torch.cat([part.reshape(-1) for part in parts])
            norm = gradient.square().sum().sqrt()
            if self.clip_norm is not None:
                gradient = gradient * (self.clip_norm / (norm + 1e-6)).clamp(max=1)
            if self.clip_value is not None:
                gradient = gradient.clamp(-self.clip_value, self.clip_value)
            before = None if self.frozen is None else self.weights.clone()
            self.rule.step(self.weights, gradient, lr)
            if self.frozen is not None and before is not None:  # Weight decay needs no gradient.
                self.weights.copy_(torch.where(self.frozen, before, self.weights))
        return norm


class Target(nn.Module):
    """A slow copy of the network that an optimizer trains. Given a bare network, it is a copy that cannot follow."""

    training_only = True

    def __init__(self, leader: Optimizer | nn.Module, first: nn.Module | None = None) -> None:
        """If the optimizer trains a list of modules, only the `first` of them is copied when that is given."""
        super().__init__()
        network = first or (leader.network if isinstance(leader, Optimizer) else leader)
        with torch.no_grad():  # TorchScript copies its weights by an operation that would have a gradient.
            self.network: Any = copy.deepcopy(network)
        for weights in self.network.parameters():
            weights.requires_grad_(False)
        self.weights = nn.Buffer(flatten_parameters(self.network), persistent=False)
        self._statistics = [name for name, _ in network.named_buffers()]  # Such as BatchNorm's.
        self._leaders: list[Any] = [leader, network]  # In a list, so that they are not saved again under this module.

    def forward(self, *inputs: Any) -> Tensor:
        return self.network(*inputs)

    def follow(self, rate: Tensor) -> None:
        """Move toward the network: not at all at rate 0, to an exact copy at rate 1."""
        leader, network = self._leaders
        size = len(self.weights)
        self.weights.mul_(1 - rate).add_(rate * leader.weights[:size])
        if leader.frozen is not None:  # Rounding would make them drift.
            self.weights.copy_(torch.where(leader.frozen[:size], leader.weights[:size], self.weights))
        for name in self._statistics:
            own = self.network.get_buffer(name)
            leading = network.get_buffer(name)
            moved = own * (1 - rate) + rate * leading if own.is_floating_point() else leading
            own.copy_(torch.where((own == leading) | (rate == 0), own, moved))

    def restart(self) -> None:
        self.network.load_state_dict(self._leaders[1].state_dict())
