"""An ONNX graph as C99 for one observation at a time. emx-onnx-cgen writes the arithmetic."""

import copy
import ctypes
import math
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxscript.optimizer
from emx_onnx_cgen.compiler import Compiler, CompilerOptions

from rltrain.exports.checking import Run
from rltrain.types import Array

TYPES = {"float32": "float", "float64": "double", "float16": "_Float16", "bool": "bool"}
LANES = 8
DOT_PRODUCT = re.compile(
    r"for \(idx_t k = 0; k < (\d+); \+\+k\) \{\s*const (\w+) a_val = (\w+\[i\])\[k\];"
    r"\s*const \w+ b_val = (\w+\[j\])\[k\];\s*acc \+= a_val \* b_val;\s*\}"
)


class Port(NamedTuple):
    name: str
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]  # Without the batch.
    is_input: bool

    @property
    def c_type(self) -> str:
        return TYPES.get(self.dtype.name, f"{self.dtype.name}_t")

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def ports_of(model: onnx.ModelProto) -> list[Port]:
    """The inputs and then the outputs."""
    ports = []
    for values, is_input in (model.graph.input, True), (model.graph.output, False):
        for value in values:
            kind = value.type.tensor_type
            shape = tuple(side.dim_value for side in kind.shape.dim[1:])
            ports.append(Port(value.name, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type), shape, is_input))
    return ports


def parameter_names(ports: list[Port]) -> list[str]:
    names = [re.sub(r"\W", "_", port.name, flags=re.ASCII) for port in ports]
    return [name if names.count(name) == 1 else f"{name}_{number}" for number, name in enumerate(names)]


def signature(function: str, ports: list[Port]) -> str:
    pairs = zip(ports, parameter_names(ports), strict=True)
    parameters = [f"const {x.c_type} *{name}" if x.is_input else f"{x.c_type} *{name}" for x, name in pairs]
    return f"void {function}({', '.join(parameters)})"


def source(model: onnx.ModelProto, function: str, header: str) -> str:
    """Outputs are copied out at the end, so `memory` and `next_memory` may be one array."""
    ports = ports_of(model)
    options = CompilerOptions(model_name="network", large_temp_threshold_bytes=0, large_weight_threshold=0)
    names = parameter_names(ports)
    outputs = [(port, name) for port, name in zip(ports, names, strict=True) if not port.is_input]
    arguments = [
        f"(void *){name}" if x.is_input else f"(void *)new_{name}" for x, name in zip(ports, names, strict=True)
    ]
    return "\n".join(
        [
            f'/* Written by rltrain export. {header} says how to use it. */\n#include "{header}"\n#include <string.h>',
            _tidied(Compiler(options).compile(_for_one(model))),
            f"{signature(function, ports)} {{",
            *(f"    {port.c_type} new_{name}[{port.size}];" for port, name in outputs),
            f"    network({', '.join(arguments)});",
            *(f"    memcpy({name}, new_{name}, sizeof new_{name});" for _, name in outputs),
            "}\n",
        ]
    )


def c_compiler() -> list[str] | None:
    commands = [shlex.split(os.environ.get("CC", "")), ["cc"], ["gcc"], ["clang"]]
    return next((command for command in commands if command and shutil.which(command[0])), None)


def compiled(compiler: list[str], path: Path, function: str, ports: list[Port]) -> Run:
    library = path.with_suffix(".so")
    command = [*compiler, "-std=c99", "-O1", "-shared", "-fPIC", str(path), "-o", str(library), "-lm"]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        raise ValueError(f"{compiler[0]} failed: {next(iter(errors), done.stderr)}")
    act = getattr(ctypes.CDLL(str(library)), function)

    def run(inputs: list[Array]) -> list[Array]:
        outputs = [np.zeros((len(inputs[0]), *port.shape), port.dtype) for port in ports if not port.is_input]
        for row in range(len(inputs[0])):
            act(*(ctypes.c_void_p(array[row : row + 1].ctypes.data) for array in (*inputs, *outputs)))
        return outputs

    return run


def _for_one(whole: onnx.ModelProto) -> onnx.ModelProto:
    """With a batch of 1, and with no text of the user's left in it."""
    model = copy.deepcopy(whole)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = 1
        value.doc_string = ""
    del model.graph.value_info[:], model.metadata_props[:]
    model = onnxscript.optimizer.optimize(onnx.shape_inference.infer_shapes(model, data_prop=True))
    graph = model.graph
    names = {"": ""}

    def plain(name: str) -> str:
        return names.setdefault(name, f"v{len(names)}")

    named: list[Any] = [*graph.input, *graph.initializer, *graph.value_info, *graph.output]
    for item in named:
        item.name = plain(item.name)
    for node in graph.node:
        node.name = node.op_type
        node.input[:], node.output[:] = list(map(plain, node.input)), list(map(plain, node.output))
    return model


def _tidied(code: str) -> str:
    """Only the one function is visible, so that several policies link together, and no compiler has a warning."""
    code = re.sub(r"/\*.*?\*/\n?", "", code, flags=re.DOTALL)
    code = re.sub(r"^extern const .*\n|^_Bool network_load[^}]*}\n", "", code, flags=re.MULTILINE)
    code = re.sub(r"^(?=const |void network\()", "static ", code, flags=re.MULTILINE)
    code = re.sub(r"^static inline ", "static inline EMX_UNUSED ", code, flags=re.MULTILINE)
    # C99 does not let a pointer to an array gain a const by itself.
    code = re.sub(r"^    node\w+\(.*\);$", _with_casts, code, flags=re.MULTILINE)
    code = re.sub(r"^static void network\((.*)\) \{$", _using_all, code, flags=re.MULTILINE)
    return DOT_PRODUCT.sub(_in_lanes, code)


def _with_casts(call: re.Match[str]) -> str:
    return re.sub(r"(\(|, )(?!NULL)", r"\1(void *)", call[0])


def _using_all(start: re.Match[str]) -> str:
    return start[0] + "".join(f"\n    (void){name};" for name in re.findall(r"(\w+)\[", start[1]))


def _in_lanes(loop: re.Match[str]) -> str:
    """A compiler may not reorder one long sum, which takes several times as long as these separate ones."""
    length, kind, left, right = int(loop[1]), loop[2], loop[3], loop[4]
    if not (whole := length - length % LANES):
        return loop[0]
    lines = [
        f"{kind} sums[{LANES}] = {{0}};",
        f"for (idx_t k = 0; k < {whole}; k += {LANES}) {{",
        *(f"    sums[{lane}] += {left}[k + {lane}] * {right}[k + {lane}];" for lane in range(LANES)),
        "}",
        f"for (idx_t k = 0; k < {LANES}; ++k) acc += sums[k];",
        *(f"acc += {left}[{k}] * {right}[{k}];" for k in range(whole, length)),
    ]
    return "\n            ".join(lines)
