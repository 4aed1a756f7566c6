"""The C++ function that does one step."""

from typing import NamedTuple

import torch

from rltrain.kernels.cpu.formulas import TYPES
from rltrain.kernels.cpu.steps import View


class Routine(NamedTuple):
    """It takes a pointer to the start of each view, and the number of a share. It gives false for a bad index."""

    body: str
    views: list[View]
    shares: int = 1  # Each does a part of the work, and they may run at the same time.

    @property
    def parameters(self) -> str:
        pointers = [f"{stored_type(view)}* __restrict p{number}" for number, view in enumerate(self.views)]
        return ", ".join([*pointers, "int share"])


def stored_type(view: View) -> str:
    return TYPES[torch.uint8 if view.dtype == torch.bool else view.dtype]


def closed(lines: list[str]) -> list[str]:
    """With a closing brace for each that is still open."""
    return [*lines, "}" * sum(line.count("{") - line.count("}") for line in lines)]
