"""One array of an observation, and reading it from the env's form."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np

from rltrain.spaces.actions import Path
from rltrain.spaces.numbers import FLOAT32_MAX, are_finite
from rltrain.types import Array

ROUNDING = 1e-6  # A float this near to a whole number, for its size, is that number.


class Misfit(ValueError):
    """An observation that its space cannot hold."""


@dataclass(frozen=True)
class Leaf:
    """One array of an observation."""

    path: Path  # Its keys in nested Dict and Tuple spaces.
    shape: tuple[int, ...]
    dtype: str
    sizes: tuple[int, ...] = ()  # For categories, how many each element has; empty for numbers.
    starts: tuple[int, ...] = ()  # The first category of each element.
    scale: float = 1.0  # Brings bytes into [0, 1].
    # Subtracted from each frame as it is read, if float32 would round its changes away, as it does a timestamp's.
    origin: tuple[float, ...] = field(default=(), compare=False)
    names: tuple[str, ...] = field(default=(), compare=False)  # The user's, for each element of a frame.
    labels: tuple[str, ...] = field(default=(), compare=False)  # The user's, for each value of a single category.

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    def frame_of(self, frames: int) -> "Leaf":
        """One frame of this stack."""
        if frames == 1:
            return self
        count = len(self.sizes) // frames
        return replace(self, shape=self.shape[1:], sizes=self.sizes[:count], starts=self.starts[:count])

    def pick(self, observation: Any) -> Any:
        try:
            for key in self.path:
                observation = observation[key]
        except (LookupError, TypeError) as error:
            raise Misfit(f"there is no {self.name}, though the observation space has one") from error
        return observation

    def read(self, value: Any) -> Array:
        """A copy in this leaf's shape and dtype. Raises `ValueError` unless networks would see what the env meant."""
        array = np.array(value)
        if array.shape != self.shape:
            if array.size != 1 or math.prod(self.shape) != 1:
                raise Misfit(f"{self.name} has shape {array.shape}, but its space has shape {self.shape}")
            array = array.reshape(self.shape)
        if array.dtype is not self._dtype:
            array = self._cast(array)
        elif (self._is_float and not are_finite(array)) or self.dtype == "uint64":
            self._require_range(array)
        if self.sizes:
            for item, start, size in zip(array.ravel().tolist(), self.starts, self.sizes, strict=True):
                if not start <= item < start + size:
                    counted = array.ravel() - self.starts
                    name = self._first(array.ravel(), (counted < 0) | (counted >= self.sizes))[0]
                    name = name if self.names else self.name
                    raise Misfit(f"{name} holds {item}, outside its space's {start} to {start + size - 1}")
        return self.shifted(array) if self.origin else array

    def samples(self, values: Array, frames: int) -> Array:
        """A row for each frame of some of its values."""
        return values.reshape(-1, math.prod(self.frame_of(frames).shape))

    def shifted(self, values: Array, sign: int = -1) -> Array:
        """Any number of frames, less the origin."""
        origin = np.array(self.origin or [0], values.dtype)
        return (values.reshape(-1, len(origin)) + sign * origin).reshape(values.shape)

    @cached_property
    def _dtype(self) -> np.dtype[Any]:
        return np.dtype(self.dtype)

    @cached_property
    def _is_float(self) -> bool:
        return self._dtype.kind == "f"

    def _in_range(self, array: Array) -> Array:
        """Networks compute in float32, and take whole numbers as int64."""
        if array.itemsize <= 4:
            return np.isfinite(array)
        return np.abs(array) <= (FLOAT32_MAX if array.dtype.kind == "f" else 2**63 - 1)

    def _require_range(self, array: Array) -> None:
        if not (fine := self._in_range(array)).all():
            element, value = self._first(array, ~fine)
            if math.isfinite(value):
                raise Misfit(f"{element} is {value:g}, which is too large for a network to take. Scale it down")
            raise ValueError(
                f"{self.name} contains NaN or infinity: {element} is {value}. Return a finite number there"
            )

    def _cast(self, array: Array) -> Array:
        if array.dtype.kind == "O" and all(isinstance(item, Number) for item in array.flat):
            array = array.astype(np.float64)
        if array.dtype.kind not in "biuf":
            raise Misfit(f"{self.name} holds {array.ravel().tolist()[0]!r:.40}, but it must hold real numbers")
        if array.dtype.kind != "f" or not are_finite(array):
            self._require_range(array)
        if self.dtype in ("float32", "float64"):
            return array.astype(self._dtype)
        rounded = array.round() if array.dtype.kind == "f" and self._dtype.kind != "f" else array
        with np.errstate(all="ignore"):
            cast = np.asarray(rounded.astype(self._dtype))
            kept = np.isfinite(cast) if self._dtype.kind == "f" else cast == rounded
        if rounded is not array:
            kept &= np.abs(rounded - array) <= ROUNDING * np.maximum(np.abs(array), 1)
        if not kept.all():
            element, value = self._first(array, ~kept)
            raise Misfit(
                f"{element} is {value:.7g}, which its space's dtype, {self.dtype}, cannot hold. Declare the space as a "
                f"Box with dtype=np.float32, or return values that fit {self.dtype}"
            )
        return cast

    def _first(self, array: Array, chosen: Array) -> tuple[str, Any]:
        """The name and the value of the first chosen element."""
        index = tuple(np.argwhere(chosen)[0].tolist())
        own = f" ({self.names[int(np.argmax(chosen)) % len(self.names)]})" if self.names else ""
        return self.name + (str(list(index)) if index else "") + own, array[index].item()
