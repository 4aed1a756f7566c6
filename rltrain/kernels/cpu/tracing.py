"""Running a function once, and writing down its operations as steps."""

import string
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from rltrain.kernels.cpu.formulas import COPIES, FILLS, FORMULAS, TYPES, literal
from rltrain.kernels.cpu.products import PRODUCTS
from rltrain.kernels.cpu.rewrites import REWRITES
from rltrain.kernels.cpu.steps import Indexing, Loop, Statement, Step, TorchCall, View

REDUCTIONS = {"sum": "sum_", "amax": "max_", "amin": "min_", "argmax": "argmax"}
READS_DATA = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Trace(TorchDispatchMode):
    """A view needs no step, since each step says where in memory its tensors are."""

    def __init__(self, function: Callable[..., None], arguments: Sequence[Tensor]) -> None:
        """It changes `arguments`, and leaves no meaningful numbers in them."""
        super().__init__()
        self.steps: list[Step] = []
        self.arguments = [View.of(tensor).storage for tensor in arguments]
        self.storages = {View.of(tensor).storage: tensor.untyped_storage() for tensor in arguments}  # Kept alive.
        self.constants: set[int] = set()  # The storages that came from nowhere.
        with torch.random.fork_rng(devices=[]), self:
            function(*arguments)
        written = {view.storage for step in self.steps if not isinstance(step, TorchCall) for view in step.writes}
        if written & self.constants:
            raise ValueError("the network changes a tensor that is neither a parameter nor a buffer")

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # It would take seconds to import.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = op.__name__.partition(".")[0] if op.namespace == "aten" else ""
        self.constants.update(self._keep((args, kwargs)))
        slots = op._schema.arguments
        values = [*args, *(kwargs.get(slot.name, slot.default_value) for slot in slots[len(args) :])]
        if any(slot.is_out for slot in slots):
            name = ""
        _require_fixed_shape(op, name, values)
        with self:
            result = self._rewrite(op, name, values, args, kwargs)
        if result is not NotImplemented:
            return result

        result = _run(op, args, kwargs) if name != "lift_fresh" else args[0].clone()
        new = self._keep(result)
        is_view = (op.is_view and not new) or name == "_unsafe_view" or torch.Tag.inplace_view in op.tags
        if "empty" in name:
            result.zero_()  # Products are not worked out here, and what follows them may need valid indices.
        elif not is_view and (not isinstance(result, Tensor) or result.numel()):
            self.steps.append(_own_step(name, values, result) or _torch_call(op, args, kwargs, result, new))
        return result

    def _rewrite(self, op: Any, name: str, values: list[Any], args: Any, kwargs: dict[str, Any]) -> Any:
        if (result := op.decompose(*args, **kwargs)) is not NotImplemented:
            return result
        if name in PRODUCTS:
            return PRODUCTS[name](self.steps.append, *values)
        if name in REWRITES:
            return REWRITES[name](*values)
        if name.endswith("_") and name[:-1] in FORMULAS:
            return args[0].copy_(getattr(torch.ops.aten, name[:-1])(*args, **kwargs))
        if op is torch.ops.aten.view.default and not _can_view(*args):
            return args[0].contiguous().view(args[1])  # Here, unlike in torch, a convolution puts its channels last.
        return NotImplemented

    def _keep(self, tree: Any) -> set[int]:
        """Gives the storages that are new."""
        found = [x.untyped_storage() for x in tree_leaves(tree) if isinstance(x, Tensor)]
        new = {storage.data_ptr(): storage for storage in found if storage.data_ptr() not in self.storages}
        self.storages |= new
        return set(new)


def _require_fixed_shape(op: Any, name: str, values: list[Any]) -> None:
    by_position = name == "index" and all(x is None or x.dtype in (torch.int64, torch.int32) for x in values[1])
    if READS_DATA & set(op.tags) and not by_position:
        raise ValueError(f"the network branches on its data ({op})")


def _run(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    # Attention has this tag even with no dropout, so what counts is whether the generator moves.
    generator = torch.get_rng_state().tolist() if torch.Tag.nondeterministic_seeded in op.tags else None
    result = op(*args, **kwargs)
    if generator and (generator != torch.get_rng_state().tolist() or kwargs.get("generator")):
        raise ValueError(f"the network draws random numbers of its own ({op})")
    return result


def _can_view(x: Tensor, shape: list[int]) -> bool:
    try:
        with _disable_current_modes():
            x.view(shape)
    except RuntimeError:
        return x.is_contiguous()  # If so, a copy would not help.
    return True


def _own_step(name: str, values: list[Any], result: Any) -> Step | None:
    tensors = [x for x in (*values, result) if isinstance(x, Tensor)]
    if not isinstance(result, Tensor) or not all(x.dtype in TYPES and x.numel() for x in tensors):
        return None
    if name in COPIES:
        return _elementwise("{0}", [values[COPIES[name]]], result, result.dtype)
    if name in FILLS:
        return _elementwise("{0}", [FILLS[name](*values)], result, result.dtype)
    if name in FORMULAS:
        formula = FORMULAS[name]
        text = formula if isinstance(formula, str) else formula(*values)
        dtype = result.dtype
        if name in ("eq", "ne", "lt", "le", "gt", "ge"):
            dtype = torch.result_type(*values)
        if text is None or ("_(" in text.replace("max_", "").replace("min_", "") and dtype != torch.float32):
            return None
        return _elementwise(text, values, result, dtype)
    if name in REDUCTIONS:
        return _reduction(name, values[0], None if len(values) < 3 else values[1], result)
    if name in ("gather", "scatter_add_") and values[0].dim():
        table, axis, index, source = values[:4]
        other = View.of(source if name == "scatter_add_" else result)
        return Indexing(other, View.of(table), View.of(index), axis % table.dim(), name == "scatter_add_")
    return None


def _elementwise(formula: str, values: list[Any], result: Tensor, dtype: torch.dtype) -> Loop:
    """It computes in `dtype`."""
    shape = tuple(result.shape)
    sources: list[View] = []
    words = [""] * len(values)
    for place in sorted({int(field) for _, field, _, _ in string.Formatter().parse(formula) if field}):
        value = values[place]
        if isinstance(value, Tensor):
            is_condition = value.dtype == torch.bool and formula.startswith(f"{{{place}}} ?")
            word = f"{{{len(sources)}}}"
            words[place] = word if value.dtype == dtype or is_condition else f"{TYPES[dtype]}({word})"
            sources.append(View.of(value).over(shape))
        else:
            words[place] = f"{TYPES[dtype]}({literal(value)})"
    return Loop([Statement(View.of(result).over(shape), formula.format(*words), tuple(sources))])


def _reduction(name: str, x: Tensor, axes: Any, result: Tensor) -> Loop | None:
    if result.numel() == x.numel():
        return _elementwise("{0}", [0 if name == "argmax" else x.view(result.shape)], result, result.dtype)
    if name == "argmax" and axes is None:
        return None
    reduced = [axis % x.dim() for axis in ([axes] if name == "argmax" else axes or range(x.dim()))]
    target = result.view([1 if axis in reduced else size for axis, size in enumerate(x.shape)])
    shape = tuple(x.shape)
    return Loop([Statement(View.of(target).over(shape), "{0}", (View.of(x).over(shape),), REDUCTIONS[name])])


def _torch_call(op: Any, args: Any, kwargs: dict[str, Any], result: Any, new: set[int]) -> TorchCall:
    results = result if isinstance(result, tuple | list) else [result]
    views = [View.of(x) if isinstance(x, Tensor) and View.of(x).storage in new else None for x in results]
    arguments, keywords = tree_map_only(Tensor, View.of, (args, kwargs))
    return TorchCall(op, arguments, keywords, views)
