"""Running a function once, and writing down its operations as steps."""

import functools
import string
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

from rltrain.kernels.cpu.convolutions import convolution, convolution_backward
from rltrain.kernels.cpu.formulas import COPIES, FILLS, FORMULAS, TYPES, constant, converted
from rltrain.kernels.cpu.products import bmm, mm
from rltrain.kernels.cpu.rewrites import REWRITES
from rltrain.kernels.cpu.steps import Indexing, Loop, Statement, Step, TorchCall, View, identity

PRODUCTS: dict[str, Callable[..., Any]] = {f.__name__: f for f in (mm, bmm, convolution, convolution_backward)}
REDUCTIONS = {"sum": "sum_", "amax": "max_", "amin": "min_", "argmax": "argmax"}
VIEWS = {torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default}
MAKE_ZEROS = {"relu", "threshold_backward"}
KEEP_ZEROS = {"clone", "copy_", "mul", "max_pool2d_with_indices_backward"}
READS_DATA = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Trace(TorchDispatchMode):
    """A view needs no step, since each step says where in memory its tensors are."""

    def __init__(self, function: Callable[..., None], arguments: Sequence[Tensor]) -> None:
        """It changes `arguments`, and leaves no meaningful numbers in them."""
        super().__init__()
        self.steps: list[Step] = []
        self.arguments = [identity(tensor) for tensor in arguments]
        self.sizes: dict[int, int] = {}  # Of each storage, in bytes.
        self.constants: dict[int, torch.UntypedStorage] = {}  # Those that came from nowhere.
        self.sparse: set[int] = set()  # Those that are likely to hold many zeros.
        self._references: list[StorageWeakRef] = []  # Weak, so that tracing takes no more memory than an eager call.
        self._note_new(arguments)
        with torch.random.fork_rng(devices=[]), self:
            function(*arguments)
        written = {view.storage for step in self.steps if not isinstance(step, TorchCall) for view in step.writes}
        if written & self.constants.keys():
            raise ValueError("the network changes a tensor that is neither a parameter nor a buffer")

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # It would take seconds to import.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, defaults, is_tagged_view, reads_data, is_composite = _facts(op)
        self.constants |= self._note_new([*args, *kwargs.values()])
        values = [*args, *(kwargs.get(key, default) for key, default in defaults[len(args) :])]
        if reads_data:
            _require_fixed_shape(op, name, values)
        with self:
            result = op.decompose(*args, **kwargs) if is_composite else self._rewrite(op, name, values, args, kwargs)
        if result is not NotImplemented:
            return result

        result = _run(op, args, kwargs) if name != "lift_fresh" else args[0].clone()
        new = set(self._note_new([result]))
        is_view = (op.is_view and not new) or is_tagged_view
        if "empty" in name:
            result.zero_()  # Products are not worked out here, and what follows them may need valid indices.
        elif not is_view and (not isinstance(result, Tensor) or result.numel()):
            self.steps.append(_own_step(name, values, result) or _torch_call(op, args, kwargs, result, new))
            if name in MAKE_ZEROS or (name in KEEP_ZEROS and any(identity(x) in self.sparse for x in _tensors(args))):
                self.sparse.update(map(identity, _tensors([result])))
        return result

    def _rewrite(self, op: Any, name: str, values: list[Any], args: Any, kwargs: dict[str, Any]) -> Any:
        if name in PRODUCTS:
            return PRODUCTS[name](self, *values)
        if name in REWRITES:
            return REWRITES[name](*values)
        if name.endswith("_") and name[:-1] in FORMULAS:
            return args[0].copy_(getattr(torch.ops.aten, name[:-1])(*args, **kwargs))
        if op in VIEWS and not _can_view(*args):
            return args[0].contiguous().view(args[1])  # Convolutions and thin products have other layouts than torch's.
        return NotImplemented

    def _note_new(self, values: Sequence[Any]) -> dict[int, torch.UntypedStorage]:
        """Gives the storages that have not been met before."""
        new = {identity(x): x.untyped_storage() for x in _tensors(values) if identity(x) not in self.sizes}
        for key, storage in new.items():
            self.sizes[key] = storage.nbytes()
            self._references.append(StorageWeakRef(storage))
        return new


class _Facts(NamedTuple):
    name: str  # Empty for an operation that is always left to torch.
    defaults: list[tuple[str, Any]]  # Of each argument.
    is_view: bool  # Although it does not say so.
    reads_data: bool
    is_composite: bool  # Torch itself writes it as other operations.


@functools.cache
def _facts(op: Any) -> _Facts:
    slots = op._schema.arguments
    name = op.__name__.partition(".")[0] if op.namespace == "aten" and not any(x.is_out for x in slots) else ""
    is_view = name == "_unsafe_view" or torch.Tag.inplace_view in op.tags
    defaults = [(slot.name, slot.default_value) for slot in slots]
    return _Facts(name, defaults, is_view, bool(READS_DATA & set(op.tags)), op._can_decompose())


def _tensors(values: Sequence[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _require_fixed_shape(op: Any, name: str, values: list[Any]) -> None:
    by_position = name == "index" and all(x is None or x.dtype in (torch.int64, torch.int32) for x in values[1])
    if not by_position:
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
    for place in _places(formula):
        value = values[place]
        if isinstance(value, Tensor):
            is_condition = value.dtype == torch.bool and formula.startswith(f"choose({{{place}}}")
            word = f"{{{len(sources)}}}"
            words[place] = word if value.dtype == dtype or is_condition else converted(word, dtype)
            sources.append(View.of(value).over(shape))
        else:
            words[place] = constant(value, dtype)
    text = formula.format(*words)
    if formula != "{0}" and (result.dtype == torch.bool or formula == FORMULAS["sgn"]):
        text = converted(text, result.dtype)
    return Loop([Statement(View.of(result).over(shape), text, tuple(sources))])


@functools.cache
def _places(formula: str) -> list[int]:
    return sorted({int(field) for _, field, _, _ in string.Formatter().parse(formula) if field})


def _reduction(name: str, x: Tensor, axes: Any, result: Tensor) -> Loop | None:
    if result.numel() == x.numel():
        return _elementwise("{0}", [0 if name == "argmax" else x.view(result.shape)], result, result.dtype)
    if (name == "argmax" and axes is None) or (name == "sum" and result.dtype == torch.bool):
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
