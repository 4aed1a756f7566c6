"""The C++ of a gather or a scatter, which checks every index."""

import torch

from rltrain.kernels.cpu.loops import LANES
from rltrain.kernels.cpu.routines import Routine, closed
from rltrain.kernels.cpu.steps import Indexing, View


def indexing_routine(step: Indexing) -> Routine:
    def offset(view: View, skipped: int | None = None) -> str:
        return " + ".join(f"{'at' if axis == skipped else f'i{axis}'} * {x}" for axis, x in enumerate(view.strides))

    values = f"p0[{offset(step.values)}]"
    table = f"p1[{offset(step.table, step.axis)}]"
    lines = [f"for (long i{axis} = 0; i{axis} < {size}; i{axis}++) {{" for axis, size in enumerate(step.places.shape)]
    move = f"{table} += {values};" if step.scatter else f"{values} = {table};"
    if _moves_whole_rows(step):
        lines[-1] = lines[-1].replace("++", " += LANES")
        move = (
            f"store(&{table}, load(&{table}) + load(&{values}));"
            if step.scatter
            else f"store(&{values}, load(&{table}));"
        )
    lines += [
        f"const uint64_t at = p2[{offset(step.places)}];",
        f"if (at >= {step.table.shape[step.axis]}) return false;",
    ]
    return Routine("\n".join(closed([*lines, move])), [step.values, step.table, step.places])


def _moves_whole_rows(step: Indexing) -> bool:
    """As the messages of a graph do."""
    is_alike = step.axis < len(step.places.shape) - 1 and step.places.strides[-1] == 0
    is_dense = step.values.strides[-1] == step.table.strides[-1] == 1 and step.values.shape[-1] % LANES == 0
    return is_alike and is_dense and step.values.dtype == torch.float32
