"""The C++ of a gather or a scatter, which checks every index."""

from rltrain.kernels.cpu.routines import Routine, closed
from rltrain.kernels.cpu.steps import Indexing, View


def indexing_routine(step: Indexing) -> Routine:
    def offset(view: View, skipped: int | None = None) -> str:
        return " + ".join(f"{'at' if axis == skipped else f'i{axis}'} * {x}" for axis, x in enumerate(view.strides))

    values = f"p0[{offset(step.values)}]"
    table = f"p1[{offset(step.table, step.axis)}]"
    lines = [f"for (long i{axis} = 0; i{axis} < {size}; i{axis}++) {{" for axis, size in enumerate(step.places.shape)]
    lines += [
        f"const uint64_t at = p2[{offset(step.places)}];",
        f"if (at >= {step.table.shape[step.axis]}) return false;",
        f"{table} += {values};" if step.scatter else f"{values} = {table};",
    ]
    return Routine("\n".join(closed(lines)), [step.values, step.table, step.places])
