"""Convolutions and their gradients, as products of matrices whose rows are an image's patches."""

from typing import Any

from torch import Tensor
from torch.nn.functional import pad

from rltrain.kernels.cpu.products import LEAST_SIDE_FOR_SKIPPING, MOST_BYTES, Notes, fit, matrix, product
from rltrain.kernels.cpu.steps import Matrix, View, identity

LEAST_RUN_TO_COPY = 8  # Contiguous floats of a patch.


def convolution(notes: Notes, images: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Any:
    """Its result has the channels last, which puts the numbers of each pixel into whole vectors."""
    stride, padding, *others = settings
    if not _is_plain(images, weight, stride, *others):
        return NotImplemented
    images = _padded(images, padding)
    sides = [(images.shape[2 + axis] - weight.shape[2 + axis]) // stride[axis] + 1 for axis in (0, 1)]
    outputs = images.new_empty(len(images), *sides, len(weight)).movedim(-1, 1)
    filters = matrix(_last(weight, 0), _order(images), [0])
    notes.steps.append(product(notes, _patches(images, weight.shape[2:], sides, stride), filters, _pixels(outputs)))
    return outputs if bias is None else outputs + bias[:, None, None]


def convolution_backward(notes: Notes, gradient: Tensor, images: Tensor, weight: Tensor, *settings: Any) -> Any:
    _, stride, padding, *others, (for_images, for_weight, for_bias) = settings
    if not _is_plain(images, weight, stride, *others):
        return NotImplemented
    gradient = _last(gradient, 1)
    return (
        _image_gradient(notes, gradient, images, weight, stride, [padding[0], padding[-1]]) if for_images else None,
        _weight_gradient(notes, gradient, _padded(images, padding), weight, stride) if for_weight else None,
        gradient.sum((0, 2, 3)) if for_bias else None,
    )


def _weight_gradient(notes: Notes, gradient: Tensor, images: Tensor, weight: Tensor, stride: list[int]) -> Tensor:
    patches = _patches(images, weight.shape[2:], gradient.shape[2:], stride)
    order = _order(images)
    size, step = patches.columns[-1]
    can_skip = identity(gradient) in notes.sparse and len(weight) >= LEAST_SIDE_FOR_SKIPPING
    if can_skip and step == 1 and size % LEAST_RUN_TO_COPY == 0:  # Only zeros on the left can be skipped.
        result = _laid_out(weight, [0, *order])
        notes.steps.append(product(notes, _pixels(gradient).transposed, patches, matrix(result, [0], order)))
    else:
        result = _laid_out(weight, [*order, 0])
        notes.steps.append(product(notes, patches.transposed, _pixels(gradient), matrix(result, order, [0])))
    return result


def _image_gradient(
    notes: Notes, gradient: Tensor, images: Tensor, weight: Tensor, stride: list[int], padding: list[int]
) -> Tensor:
    """A convolution of the gradient with the flipped filters, so that each pixel is written once.

    The padded image is cut into cells with the size of the stride. Pixel p of cell i takes the gradient of output
    i - j times weight p + j * stride, for each tap j.
    """
    taps = [-(-weight.shape[2 + axis] // stride[axis]) for axis in (0, 1)]
    first = [min(padding[axis] // stride[axis], taps[axis] - 1) for axis in (0, 1)]
    ends = [-(-(padding[axis] + images.shape[2 + axis]) // stride[axis]) for axis in (0, 1)]
    cells = [ends[axis] - first[axis] for axis in (0, 1)]
    margins = [(taps[x] - 1 - first[x], max(ends[x] - gradient.shape[2 + x], 0)) for x in (1, 0)]
    gradient = _last(_with_margins(gradient, [*margins[0], *margins[1]]), 1)
    extra = [taps[axis] * stride[axis] - weight.shape[2 + axis] for axis in (0, 1)]
    weight = _last(_with_margins(weight, [0, extra[1], 0, extra[0]]), 1)

    count, channels = images.shape[:2]
    result = images.new_empty(count, cells[0], stride[0], cells[1], stride[1] * channels)
    axes = (taps[0], stride[0] * weight.stride(2)), (taps[1], stride[1] * weight.stride(3))
    flipped = (*((size, -step) for size, step in axes), (len(weight), weight.stride(0)))
    last_tap = sum((size - 1) * step for size, step in axes)
    patches = _patches(gradient, taps, cells, [1, 1], order=[2, 3, 1])
    for row in range(stride[0]):
        filters = Matrix(View.of(weight), flipped, ((stride[1] * channels, 1),), last_tap + row * weight.stride(2))
        notes.steps.append(product(notes, patches, filters, matrix(result[:, :, row], [0, 1, 2], [3])))
    whole = result.view(count, cells[0] * stride[0], cells[1] * stride[1], channels).movedim(-1, 1)
    for axis in (0, 1):
        whole = whole.narrow(2 + axis, padding[axis] - first[axis] * stride[axis], images.shape[2 + axis])
    return whole


def _is_plain(images: Tensor, weight: Tensor, stride: list[int], *settings: Any) -> bool:
    dilation, transposed, _, groups = settings
    is_usual = images.dim() == 4 and len(stride) == 2 and set(dilation) == {1} and not transposed and groups == 1
    return is_usual and fit(images, weight) and images[:, 0].nbytes * len(weight) < MOST_BYTES


def _padded(images: Tensor, padding: list[int]) -> Tensor:
    return _with_margins(images, [padding[-1]] * 2 + [padding[0]] * 2)


def _with_margins(x: Tensor, margins: list[int]) -> Tensor:
    return pad(x, margins) if any(margins) else x


def _last(x: Tensor, axis: int) -> Tensor:
    """With this axis as the contiguous one."""
    return x.movedim(axis, -1).contiguous().movedim(-1, axis)


def _laid_out(x: Tensor, order: list[int]) -> Tensor:
    """Room for a tensor like `x`, whose axes lie in memory in this order."""
    return x.new_empty([x.shape[axis] for axis in order]).movedim(list(range(x.dim())), order)


def _order(images: Tensor) -> list[int]:
    """The axes of one image, as they lie in memory."""
    return sorted((1, 2, 3), key=images.stride().__getitem__, reverse=True)


def _patches(images: Tensor, window: Any, sides: Any, stride: list[int], order: list[int] | None = None) -> Matrix:
    """A row for each output pixel, and a column for each weight of a filter."""
    steps = [images.stride(0), images.stride(2) * stride[0], images.stride(3) * stride[1]]
    rows = tuple(zip((len(images), *sides), steps, strict=True))
    sizes = [*images.shape[:2], *window]
    return Matrix(View.of(images), rows, tuple((sizes[x], images.stride(x)) for x in order or _order(images)))


def _pixels(images: Tensor) -> Matrix:
    return matrix(images, [0, 2, 3], [1])
