"""The C++ for one vector of each elementwise operation. The numbers stand for its arguments, in their order.

The functions that these call are in lanes.h and functions.h.
"""

import math
from collections.abc import Callable
from typing import Any

import torch

TYPES = {
    torch.float32: "float",
    torch.float64: "double",
    torch.int64: "int64_t",
    torch.int32: "int32_t",
    torch.int16: "int16_t",
    torch.int8: "int8_t",
    torch.uint8: "uint8_t",
    torch.bool: "bool",
}
LANE_TYPES = TYPES | {torch.bool: "int32_t"}
POWERS = {1: "{0}", 2: "{0} * {0}", 3: "{0} * {0} * {0}", 0.5: "sqrt_({0})", -1: "1 / {0}"}
NORMAL_CDF = f"(0.5f + 0.5f * erf_({{x}} * {0.5**0.5}f))"
NORMAL_DENSITY = f"({(2 * math.pi) ** -0.5}f * exp_(-0.5f * {{x}} * {{x}}))"

# A function gets the arguments, and gives None for a case that is left to torch.
FORMULAS: dict[str, str | Callable[..., str | None]] = {
    "add": lambda a, b, alpha: "{0} + {1}" if alpha == 1 else "{0} + {2} * {1}",
    "sub": lambda a, b, alpha: "{0} - {1}" if alpha == 1 else "{0} - {2} * {1}",
    "rsub": "{1} - {2} * {0}",
    "mul": "{0} * {1}",
    "div": lambda a, b, rounding=None: None if rounding else "{0} / {1}",
    "neg": "-{0}",
    "reciprocal": "1 / {0}",
    "pow": lambda x, power: POWERS.get(power) if isinstance(power, int | float) else None,
    "lerp": "{2} < 0.5f ? {0} + {2} * ({1} - {0}) : {1} - ({1} - {0}) * (1 - {2})",
    "sqrt": "sqrt_({0})",
    "rsqrt": "1 / sqrt_({0})",
    "exp": "exp_({0})",
    "log": "log_({0})",
    "erf": "erf_({0})",
    "floor": "floor_({0})",
    "abs": "{0} < 0 ? -{0} : {0}",
    "sgn": "({0} < 0) - ({0} > 0)",  # Comparing vectors gives -1 for true.
    "maximum": "max_({0}, {1})",
    "minimum": "min_({0}, {1})",
    "clamp": lambda x, low, high: (
        "min_({0}, {2})" if low is None else "max_({0}, {1})" if high is None else "min_(max_({0}, {1}), {2})"
    ),
    "where": "choose({0}, {1}, {2})",
    "masked_fill": "choose({1}, {2}, {0})",
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "gt": "{0} > {1}",
    "ge": "{0} >= {1}",
    "logical_and": "{0} & {1}",
    "logical_or": "{0} | {1}",
    "logical_not": "{0} == 0",
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_not": lambda x: "{0} == 0" if x.dtype == torch.bool else "~{0}",
    "relu": "{0} < 0 ? 0 : {0}",
    "threshold_backward": "{1} <= {2} ? 0 : {0}",
    "tanh": "tanh_({0})",
    "tanh_backward": "{0} * (1 - {1} * {1})",
    "sigmoid": "sigmoid_({0})",
    "sigmoid_backward": "{0} * (1 - {1}) * {1}",
    "silu": "{0} * sigmoid_({0})",
    "silu_backward": "{0} * sigmoid_({1}) * (1 + {1} * (1 - sigmoid_({1})))",
    "softplus": "{0} * {1} > {2} ? {0} : log1p_(exp_({0} * {1})) / {1}",
    "softplus_backward": "{1} * {2} > {3} ? {0} : {0} * sigmoid_({1} * {2})",
    "elu": "{0} > 0 ? {0} * {2} : expm1_({0} * {3}) * {1} * {2}",
    "elu_backward": lambda gradient, alpha, scale, input_scale, is_result, x: (
        None if is_result else "{5} > 0 ? {0} * {2} : {0} * {1} * {2} * {3} * exp_({5} * {3})"
    ),
    "gelu": lambda x, approximate: "{0} * " + NORMAL_CDF.format(x="{0}") if approximate == "none" else None,
    "gelu_backward": lambda gradient, x, approximate: (
        f"{{0}} * ({NORMAL_CDF} + {{1}} * {NORMAL_DENSITY})".replace("{x}", "{1}") if approximate == "none" else None
    ),
}
COPIES = {"clone": 0, "_to_copy": 0, "lift_fresh": 0, "copy_": 1, "fill_": 1}
"""The operations that only copy one of their arguments, and which."""

FILLS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["zeros", "zeros_like", "new_zeros", "zero_"], lambda *_: 0),
    **dict.fromkeys(["ones", "ones_like", "new_ones"], lambda *_: 1),
    **dict.fromkeys(["full", "full_like"], lambda _, value, *rest: value),
    "scalar_tensor": lambda value, *_: value,
}
"""The operations that give one number everywhere, each with a function from its arguments to that number."""


def converted(text: str, dtype: torch.dtype) -> str:
    return f"truth({text})" if dtype == torch.bool else f"as<{TYPES[dtype]}>({text})"


def constant(value: float, dtype: torch.dtype) -> str:
    return f"all<{LANE_TYPES[dtype]}>({_literal(bool(value) if dtype == torch.bool else value)})"


def _literal(value: float) -> str:
    special = {"inf": "__builtin_inf()", "-inf": "-__builtin_inf()", "nan": '__builtin_nan("")'}
    return special.get(repr(value)) or repr(value + 0 if isinstance(value, bool) else value)
