"""The network settings, and the module that they build for an agent."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from annotated_types import Le
from torch import Tensor, nn

from rltrain.errors import UsageError
from rltrain.marks import Shapes
from rltrain.marks.ranges import Count, PositiveInt
from rltrain.networks import custom, encoders
from rltrain.networks.features import Features, Featurizer, Normalize
from rltrain.networks.layers import BatchNorm, LevelEmbedding, Memory, NoisyLinear, ResidualBlock, apply
from rltrain.networks.picking import PickHead, Picks
from rltrain.networks.set_features import Elements, Picked
from rltrain.networks.sets import SetEncoder
from rltrain.spaces import Channels, Spaces
from rltrain.system.ram import require_bytes

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "elu": nn.ELU, "gelu": nn.GELU, "silu": nn.SiLU}
NO_CHANGE = contextlib.nullcontext()
BYTES_PER_WEIGHT = 32  # With its gradient, moments and target, and the copies that starting and saving make.


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    """What the `network` group builds. It describes everything between the observation and an agent's outputs."""

    hidden: Annotated[list[PositiveInt], Shapes]
    activation: Annotated[Literal["relu", "tanh", "elu", "gelu", "silu"], Shapes]
    layer_norm: Annotated[bool, Shapes]
    init: Literal["uniform", "orthogonal", "xavier", "he"]
    encoder: Annotated[Callable[..., nn.Module] | None, Shapes]
    channels: Annotated[Channels, Shapes]
    memory: Annotated[Literal["lstm", "gru"] | None, Shapes]
    memory_size: Annotated[PositiveInt, Shapes.when("memory")]
    residual: Annotated[bool, Shapes]
    expansion: Annotated[PositiveInt, Shapes.when("residual")]
    set_width: Annotated[PositiveInt, Le(4096), Shapes]
    set_rounds: Annotated[Count, Le(100), Shapes]

    @property
    def has_custom_encoder(self) -> bool:
        return self.encoder is not None and getattr(self.encoder, "func", self.encoder).__module__ != encoders.__name__

    def featurizer(self, spaces: Spaces, normalize: Normalize) -> Featurizer:
        return Featurizer(spaces, images=self.encoder is not None, channels=self.channels, normalize=normalize)

    def initialize(self, layer: nn.Linear | nn.Conv2d, gain: float) -> None:
        """`gain` is the one that orthogonal and Xavier initialization take."""
        if self.init == "uniform":
            return
        if self.init == "he":
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        else:
            (nn.init.orthogonal_ if self.init == "orthogonal" else nn.init.xavier_uniform_)(layer.weight, gain)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)


class Encoders(nn.ModuleList):
    """One for each part of the features. The settings' encoder reads the images, or with none of those the vector."""

    def __init__(self, settings: NetworkSettings, shapes: Sequence[tuple[int, ...]]) -> None:
        super().__init__(
            settings.encoder(shape) if settings.encoder and (len(shape) > 1 or len(shapes) == 1) else nn.Identity()
            for shape in shapes
        )
        self.is_custom = settings.has_custom_encoder
        with torch.no_grad():
            self.width: int = self(tuple(torch.zeros(2, *shape) for shape in shapes)).shape[1]
        self.side_effect: str | None = None  # What keeps them from being compiled.
        for encoder, shape in zip(self, shapes, strict=True) if self.is_custom else ():
            custom.hold_frozen_parts(encoder)
            self.side_effect = self.side_effect or custom.python_side_effect(encoder, shape)

    def forward(self, features: Features, extra: Tensor | None = None) -> Tensor:
        """A user's encoder is in training mode only while it is being trained, not for acting or for targets."""
        with custom.evaluating(self) if self.is_custom and not torch.is_grad_enabled() else NO_CHANGE:
            parts = [encoder(part).flatten(1) for encoder, part in zip(self, features, strict=True)]
        parts += [] if extra is None else [extra]
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


class Net(nn.Module):
    """Encoders, a torso of hidden layers and perhaps a memory, and a linear output for the heads to read.

    `outputs` lists (size, scale) for consecutive parts of the output; `scale` multiplies that part's first weights.
    `extra_inputs` join the encoded observation, as a critic's action does. With `noise_sigma`, every linear layer
    is noisy, except for a first hidden layer that reads the observation directly. `batch_norm` normalizes the first
    hidden layer's input, and takes LayerNorm's place. With `levels`, a count and a number of cosines, each output
    becomes that many, one for each quantile level. With `picks`, some of the first part's outputs are those of a set's
    elements, and follow its size.
    """

    def __init__(
        self,
        settings: NetworkSettings,
        shapes: Sequence[tuple[int, ...]],
        outputs: Sequence[tuple[int, float]],
        *,
        hidden: Sequence[int] | None = None,
        extra_inputs: int = 0,
        noise_sigma: float | None = None,
        batch_norm: bool = False,
        renormalize: bool = False,
        levels: tuple[int, int] | None = None,
        picks: Picks | None = None,
    ) -> None:
        super().__init__()
        self.noise_size = 0
        sets = [shape for shape in shapes if isinstance(shape, Elements)]
        self.encoders = Encoders(settings, shapes[: len(shapes) - len(sets)])
        width = self.encoders.width + extra_inputs
        self.sets = SetEncoder(sets, width, settings.set_width, settings.set_rounds) if sets else None
        width += self.sets.width if self.sets else 0
        hidden = settings.hidden if hidden is None else hidden
        _require_room(settings, width, hidden, sum(size for size, _ in outputs))
        encoded = any(True for _ in self.encoders.parameters())
        by_batch = functools.partial(BatchNorm, renormalizes=renormalize)
        self.input_norm = by_batch(width) if batch_norm else nn.Identity()
        self.activation = ACTIVATIONS[settings.activation]()
        self.layers = nn.ModuleList()
        self.norms = nn.ModuleList()
        self.blocks = nn.ModuleList()
        norm = by_batch if batch_norm else nn.LayerNorm if settings.layer_norm or settings.residual else nn.Identity
        for size in hidden[:1] if settings.residual else hidden:
            self.layers.append(self._linear(width, size, noise_sigma if encoded or self.layers else None))
            self.norms.append(norm(size))
            width = size
        for size in hidden if settings.residual else ():
            if size != width:
                raise UsageError(f"Residual blocks all have one width, so {list(hidden)} cannot be their hidden sizes.")
            widen = self._linear(width, settings.expansion * width, noise_sigma)
            narrow = self._linear(settings.expansion * width, width, noise_sigma)
            self.blocks.append(ResidualBlock(norm(width), widen, self.activation, narrow))
        # A user's encoder may be pretrained, and the sums of a set's layers would start too large.
        kept = [
            *(self.encoders.modules() if settings.has_custom_encoder else ()),
            *(self.sets.modules() if self.sets else ()),
        ]
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer not in kept:
                settings.initialize(layer, gain=2**0.5)

        self.memory = Memory(settings.memory, width, settings.memory_size) if settings.memory else None
        self.memory_size = self.memory.state_size if self.memory else 0
        width = self.memory.width if self.memory else width
        self.head = None
        if picks is not None and (room := next((shape.room for shape in sets if isinstance(shape, Picked)), 0)):
            (size, scale), *rest = outputs
            outputs = [(size - room * picks.width, scale), *rest]
            linear = functools.partial(self._linear, noise_sigma=noise_sigma)
            self.head = PickHead(picks, settings.set_width, width, linear, levels)
            _scale(self.head.output, [(picks.width, scale)])
        size = sum(size for size, _ in outputs)
        self.embedding = LevelEmbedding(width, *levels) if levels and size else None
        self.output = self._linear(width, size, noise_sigma) if size else None
        if self.output is not None:
            settings.initialize(self.output, gain=1.0)
            _scale(self.output, outputs)

    def forward(
        self, features: Features, noise: Tensor | None = None, extra: Tensor | None = None, levels: Tensor | None = None
    ) -> Tensor:
        """The outputs [B, size] of a network with no memory."""
        return self._finish(*self._torso(features, noise, extra), noise, levels)

    def step(
        self, features: Features, state: Tensor | None, noise: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The outputs and the next recurrent state, which is None for a network with no memory."""
        if self.memory is None:
            return self(features, noise), None
        x, elements = self._torso(features, noise)
        x, state = self.memory(x, state)
        return self._finish(x, elements, noise), state

    def unroll(
        self,
        features: Features,
        stored: Tensor,
        restart: Tensor,
        noise: Tensor | None = None,
        burn_in: int = 0,
        levels: Tensor | None = None,
    ) -> Tensor:
        """The outputs [T * B, size] for T * B rows in time order. `restart` is [T, B]; see `Memory.unroll`."""
        assert self.memory is not None
        x, elements = self._torso(features, noise)
        x, stored = (rows.unflatten(0, restart.shape) for rows in (x, stored))
        return self._finish(self.memory.unroll(x, stored, restart, burn_in).flatten(0, 1), elements, noise, levels)

    def _torso(self, features: Features, noise: Tensor | None, extra: Tensor | None = None) -> tuple[Tensor, Features]:
        """Also the codes of the elements that an action picks from, and where those exist."""
        plain = len(self.encoders)
        x = self.encoders(features[:plain], extra)
        elements: Features = ()
        if self.sets is not None:
            summary, codes, exists = self.sets(features[plain:], x)
            x = torch.cat([x, summary], 1)
            elements = () if self.sets.picked is None else (codes[self.sets.picked], exists[self.sets.picked])
        x = self.input_norm(x)
        if self.blocks:
            x = apply(self.layers[0], x, noise)
            for block in self.blocks:
                x = block(x, noise)
            return self.norms[0](x), elements
        for layer, norm in zip(self.layers, self.norms, strict=True):
            x = self.activation(norm(apply(layer, x, noise)))
        return x, elements

    def _finish(self, x: Tensor, elements: Features, noise: Tensor | None, levels: Tensor | None = None) -> Tensor:
        if self.head is None:
            return self._outputs(x, noise, levels)
        others = None if self.output is None else self._outputs(x, noise, levels)
        return self.head(others, x, *elements, noise, levels)

    def _outputs(self, x: Tensor, noise: Tensor | None, levels: Tensor | None) -> Tensor:
        assert self.output is not None
        if self.embedding is None:
            return apply(self.output, x, noise)
        if noise is not None and noise.dim() == 2:  # A row's noise serves all its levels.
            noise = noise[:, None]
        return apply(self.output, self.embedding(x, levels), noise).transpose(1, 2).flatten(1)

    def _linear(self, inputs: int, outputs: int, noise_sigma: float | None) -> nn.Linear:
        if noise_sigma is None:
            return nn.Linear(inputs, outputs)
        layer = NoisyLinear(inputs, outputs, noise_sigma, offset=self.noise_size)
        self.noise_size += inputs + outputs
        return layer


@torch.no_grad()
def _scale(layer: nn.Linear, outputs: Sequence[tuple[int, float]]) -> None:
    scales = torch.cat([torch.full((size,), scale) for size, scale in outputs])
    layer.weight.mul_(scales[:, None])
    layer.bias.mul_(scales)


def _require_room(settings: NetworkSettings, inputs: int, hidden: Sequence[int], outputs: int) -> None:
    recurrent = [settings.memory_size] if settings.memory else []
    weights = sum(a * b for a, b in itertools.pairwise([inputs, *hidden, *recurrent, outputs]))
    weights += sum(3 * size**2 for size in recurrent)
    weights += sum(2 * settings.expansion * size**2 for size in hidden if settings.residual)
    sizes = f"network.hidden={list(hidden)}" + "".join(f", network.memory_size={size}" for size in recurrent)
    subject = f"A network with {inputs:,} inputs, {sizes} and {outputs:,} outputs"
    require_bytes(BYTES_PER_WEIGHT * weights, subject, "Lower the largest of those; agent.head multiplies the outputs.")
