"""Between NumPy's arrays and the tensors that networks take."""

import numpy as np
import torch
from torch import Tensor

from rltrain.types import Array

ALIGNMENT = 64


def to_tensor(value: Array | float, device: torch.device | None = None) -> Tensor:
    """A copy that networks can take: all floats become float32, and wide unsigned integers int64."""
    array = np.asarray(value)
    if array.dtype.kind == "f" or isinstance(value, int):
        array = array.astype(np.float32, copy=False)
    elif array.dtype.kind == "u" and array.itemsize > 1:
        array = array.astype(np.int64)
    return torch.tensor(np.asarray(array, order="C"), device=device)


def to_array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy()


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


class Block:
    """Tensors side by side in one piece of memory, so that one copy moves them all."""

    def __init__(self, examples: list[Tensor], device: torch.device) -> None:
        *offsets, size = np.cumsum([0, *(aligned(x.nbytes) for x in examples)]).tolist()
        formats = [(torch.empty(0, dtype=x.dtype).numpy().dtype, tuple(x.shape)) for x in examples]
        self.names = [f"f{number}" for number in range(len(examples))]
        self.dtype = np.dtype({"names": self.names, "formats": formats, "offsets": offsets, "itemsize": size})
        self.bytes = torch.zeros(size, dtype=torch.uint8, device=device)
        if device.type == "cpu":
            self.record = self.bytes.numpy().view(self.dtype)
            self.arrays = [self.record[name][0, ...] for name in self.names]
            self.tensors = list(map(torch.from_numpy, self.arrays))  # Each has a storage of its own, for the compiler.
        else:
            places = zip(offsets, examples, strict=True)
            self.tensors = [self.bytes[at : at + x.nbytes].view(x.dtype).view(x.shape) for at, x in places]
