"""Teaching any agent's policy to take the actions in logged steps."""

from torch import Tensor

from rltrain.agents.parts.sequences import Unrolled, rows_of
from rltrain.agents.policy import Policy
from rltrain.types import Batch, Sequences


def cloning_losses(policy: Policy, batch: Batch[Tensor] | Sequences[Tensor], burn_in: int, unit: float = 1.0) -> Tensor:
    """One for each sample."""
    rows = rows_of(batch, burn_in)
    outputs = rows.now(policy.outputs(rows.obs, rows)) if isinstance(rows, Unrolled) else policy.outputs(batch.obs)
    return rows.average(policy.disagreement(outputs, rows.steps.obs.mask, rows.steps.action, unit))
