"""Seeing a sample of sequences as flat rows of steps, so that one loss serves agents with and without memory."""

import torch
from torch import Tensor

from rltrain.networks import Net
from rltrain.networks.features import Features
from rltrain.networks.heads import Fit
from rltrain.types import Array, Batch, Observation, Sequences

PRIORITY_MIX = 0.9  # A sequence's priority is this much its greatest error, the rest its mean (Kapturowski, 2019).


class Rows:
    """The steps that a loss is computed for, and how their values become one for each sample. Here they are that."""

    def __init__(self, steps: Batch[Tensor]) -> None:
        self.steps = steps

    def average(self, values: Tensor) -> Tensor:
        return values

    def summarize(self, fit: Fit) -> Fit:
        return fit


class Unrolled(Rows):
    """`obs` has all rows of the sequences in time order. Of its observations, `steps` has only the masks."""

    def __init__(self, batch: Sequences[Tensor], burn_in: int) -> None:
        self.obs = batch.obs.map(lambda part: part.flatten(0, 1))
        self.restart = batch.restart
        self._burn_in = burn_in
        self._valid = batch.valid
        length, count = batch.valid.shape
        self._learned = slice(burn_in * count, (burn_in + length) * count)
        self._following = (batch.next_row * count + torch.arange(count, device=batch.next_row.device)).flatten()
        masks = self.obs._replace(leaves=(), memory=None)
        action, reward, discount = (part.flatten(0, 1) for part in (batch.action, batch.reward, batch.discount))
        super().__init__(Batch(masks.map(self.now), action, reward, discount, masks.map(self.later), batch.weight))

    def through(
        self, net: Net, features: Features, noise: Tensor | None = None, levels: Tensor | None = None
    ) -> Tensor:
        """The network's outputs for every row of `obs`."""
        assert self.obs.memory is not None
        return net.unroll(features, self.obs.memory, self.restart, noise, self._burn_in, levels)

    def now(self, rows: Tensor) -> Tensor:
        """Of a value for each row of `obs`, those at the steps."""
        return rows[self._learned]

    def later(self, rows: Tensor) -> Tensor:
        """Those that the steps bootstrap from."""
        return rows[self._following]

    def average(self, values: Tensor) -> Tensor:
        """Over the steps that are inside the episode."""
        return (values.view(self._valid.shape) * self._valid).sum(0) / self._valid.sum(0)

    def summarize(self, fit: Fit) -> Fit:
        greatest = (fit.error.view(self._valid.shape) * self._valid).amax(0)
        error = PRIORITY_MIX * greatest + (1 - PRIORITY_MIX) * self.average(fit.error)
        return Fit(self.average(fit.loss), error, None if fit.overflow is None else self.average(fit.overflow))


def rows_of(batch: Batch[Tensor] | Sequences[Tensor], burn_in: int) -> Rows:
    return Unrolled(batch, burn_in) if isinstance(batch, Sequences) else Rows(batch)


def first_steps(batch: Batch[Array] | Sequences[Array], burn_in: int) -> tuple[Observation[Array], Array]:
    """The observation and the action at the start of each sample."""
    if isinstance(batch, Sequences):
        return batch.obs.map(lambda part: part[burn_in]), batch.action[0]
    return batch.obs, batch.action
