"""Teaching any agent's policy to take the actions in logged steps."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from rltrain.agents.parts.sequences import Unrolled, rows_of
from rltrain.agents.policy import Policy
from rltrain.kernels import Kernel
from rltrain.optimizers import Optimizer
from rltrain.types import Batch, Clock, Sample, Sampling, Sequences


class Pupil(NamedTuple):
    """What an agent offers for learning from logged data."""

    sampling: Sampling  # What it asks of the data.
    optimizer: Optimizer | None = None  # That of its policy. With None, it cannot be cloned.
    improve_values: Callable[[Any, Clock], object] | None = None  # An update that leaves its actor alone.
    after_cloning_step: Callable[[Tensor], None] | None = None  # It gets the learning rate, inside the kernel.
    # For held-out data, the policy's loss for each sample and how much that counts.
    weighted_losses: Callable[[Sample[Tensor]], tuple[Tensor, Tensor]] | None = None


class Imitation:
    def __init__(self, agent: nn.Module, policy: Policy, pupil: Pupil, unit: float) -> None:
        """`unit` is what a scaled return of 1 would be among the returns that the agent learns."""
        self.kernel = Kernel(agent, self.gradient_step)
        self._policy = policy
        self._pupil = pupil
        self._unit = unit

    def gradient_step(self, batch: Sample[Tensor], lr: Tensor, weight: Tensor) -> tuple[Tensor]:
        pupil = self._pupil
        assert pupil.optimizer is not None
        loss = cloning_losses(self._policy, batch, pupil.sampling.burn_in, self._unit).mean()
        pupil.optimizer.minimize(weight * loss, lr)
        if pupil.after_cloning_step is not None:
            pupil.after_cloning_step(lr)
        return (loss[None],)


def cloning_losses(policy: Policy, batch: Batch[Tensor] | Sequences[Tensor], burn_in: int, unit: float = 1.0) -> Tensor:
    """One for each sample."""
    rows = rows_of(batch, burn_in)
    outputs = rows.now(policy.outputs(rows.obs, rows)) if isinstance(rows, Unrolled) else policy.outputs(batch.obs)
    return rows.average(policy.disagreement(outputs, rows.steps.obs.mask, rows.steps.action, unit))
