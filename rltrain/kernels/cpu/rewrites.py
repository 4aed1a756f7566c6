"""Operations written as simpler ones, which can be fused. Each takes all of torch's arguments, in their order.

One that gives `NotImplemented` leaves that case to torch.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


def mean(x: Tensor, *options: Any) -> Any:
    axes, keep, dtype = (None, False, *options) if len(options) == 1 else options
    total = x.sum(axes, keep, dtype=dtype)
    return total / (x.numel() // max(total.numel(), 1))


def variance(x: Tensor, axes: list[int] | None, correction: float | None, keep: bool) -> Tensor:
    total = (x - x.mean(axes, keepdim=True)).square().sum(axes, keep)
    return total / (x.numel() // total.numel() - (1 if correction is None else correction))


def deviation(*arguments: Any) -> Tensor:
    return variance(*arguments).sqrt()


def softmax(x: Tensor, axis: int, _: bool) -> Tensor:
    powers = (x - x.amax(axis, keepdim=True)).exp()
    return powers * (1 / powers.sum(axis, keepdim=True))


def log_softmax(x: Tensor, axis: int, _: bool) -> Tensor:
    greatest = x.amax(axis, keepdim=True)
    return (x - greatest) - (x - greatest).exp().sum(axis, keepdim=True).log()


def softmax_backward(gradient: Tensor, result: Tensor, axis: int, _: torch.dtype) -> Tensor:
    return result * (gradient - (gradient * result).sum(axis, keepdim=True))


def log_softmax_backward(gradient: Tensor, result: Tensor, axis: int, _: torch.dtype) -> Tensor:
    return gradient - result.exp() * gradient.sum(axis, keepdim=True)


def layer_norm(x: Tensor, shape: list[int], weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    axes = list(range(-len(shape), 0))
    centre = x.mean(axes, keepdim=True)
    scale = ((x - centre).square().mean(axes, keepdim=True) + eps).rsqrt()
    y = (x - centre) * scale
    y = y if weight is None else y * weight
    return y if bias is None else y + bias, centre, scale


def layer_norm_backward(gradient: Tensor, x: Tensor, shape: list[int], *rest: Any) -> Any:
    """Each pass works out its factors anew, which is faster than storing them.

    The gradient is multiplied in last. Otherwise its products would join the loop that makes it, and be stored there.
    """
    centre, scale, weight, _, (for_x, for_weight, for_bias) = rest
    axes = list(range(-len(shape), 0))

    def normed() -> Tensor:
        return (x - centre) * scale

    def weighted(factor: Tensor) -> Tensor:
        return factor if weight is None else factor * weight

    shift = weighted(gradient).mean(axes, keepdim=True)
    stretch = (weighted(normed()) * gradient).mean(axes, keepdim=True)
    return (
        weighted(scale) * gradient - (shift + normed() * stretch) * scale if for_x else None,
        (gradient * normed()).sum_to_size(shape) if for_weight else None,
        gradient.sum_to_size(shape) if for_bias else None,
    )


def addmm(bias: Tensor, left: Tensor, right: Tensor, beta: float, alpha: float) -> Any:
    """On its own, the bias is fused with the activation. Here `@` would make torch import SymPy."""
    return torch.mm(left, right) + bias if beta == alpha == 1 else NotImplemented


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    return torch.cat([part.unsqueeze(axis) for part in parts], axis)


def cat(parts: Sequence[Tensor], axis: int) -> Any:
    if not all(part.numel() for part in parts) or len({part.dtype for part in parts}) > 1:
        return NotImplemented
    sizes = [part.shape[axis] for part in parts]
    shape = list(parts[0].shape)
    shape[axis] = sum(sizes)
    result = parts[0].new_empty(shape)
    for place, part in zip(result.split(sizes, axis), parts, strict=True):
        place.copy_(part)
    return result


def constant_pad(x: Tensor, padding: list[int], value: float) -> Any:
    if min(padding) < 0:
        return NotImplemented
    margins = [(0, 0)] * (x.dim() - len(padding) // 2) + [*zip(padding[-2::-2], padding[::-2], strict=True)]
    shape = [size + sum(margin) for size, margin in zip(x.shape, margins, strict=True)]
    order = sorted(range(x.dim()), key=x.stride().__getitem__, reverse=True)
    inside = result = torch.empty_permuted(shape, order, dtype=x.dtype).fill_(value)
    for axis, (before, _) in enumerate(margins):
        inside = inside.narrow(axis, before, x.shape[axis])
    inside.copy_(x)
    return result


def _in_zeros(take: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def backward(gradient: Tensor, shape: list[int], *place: Any) -> Tensor:
        result = gradient.new_zeros(shape)
        take(result, *place).copy_(gradient)
        return result

    return backward


def index_select(x: Tensor, axis: int, index: Tensor) -> Any:
    if not x.dim() or index.dim() != 1:
        return NotImplemented
    shape = list(x.shape)
    shape[axis] = len(index)
    return x.gather(axis, index.long().view(-1, *[1] * len(shape[axis:][1:])).expand(shape))


def index(x: Tensor, indices: list[Tensor | None]) -> Any:
    *whole, last = indices
    if last is None or last.dim() != 1 or any(part is not None for part in whole):
        return NotImplemented
    return x.index_select(len(whole), torch.where(last < 0, last + x.shape[len(whole)], last))


def scatter_add(x: Tensor, axis: int, places: Tensor, values: Tensor) -> Tensor:
    return x.clone().scatter_add_(axis, places, values)


def arange(*arguments: Any) -> Any:
    """As a constant."""
    *bounds, dtype, _, _, _ = arguments
    if not all(isinstance(bound, int) for bound in bounds):
        return NotImplemented
    return torch.tensor(range(*bounds), dtype=dtype or torch.int64)


REWRITES: dict[str, Callable[..., Any]] = {
    "mean": mean,
    "var": variance,
    "std": deviation,
    "_softmax": softmax,
    "_log_softmax": log_softmax,
    "_softmax_backward_data": softmax_backward,
    "_log_softmax_backward_data": log_softmax_backward,
    "native_layer_norm": layer_norm,
    "native_layer_norm_backward": layer_norm_backward,
    "addmm": addmm,
    "cat": cat,
    "stack": stack,
    "constant_pad_nd": constant_pad,
    "slice_backward": _in_zeros(torch.ops.aten.slice),
    "select_backward": _in_zeros(torch.select),
    "index_select": index_select,
    "index": index,
    "scatter_add": scatter_add,
    "arange": arange,
}
