"""From a function to a library, through TorchInductor. Only a cold cache needs this module and its slow imports."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import torch._inductor
from torch import Tensor
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.cpp_builder import CppTorchDeviceOptions
from torch._inductor.cpu_vec_isa import pick_vec_isa
from torch._inductor.graph import GraphLowering
from torch._inductor.runtime.cache_dir_utils import temporary_cache_dir
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from rltrain.kernels.cpu.codegen import Call, CallPlan, FusedCall, TorchCall
from rltrain.kernels.cpu.playback import sgemm_address

OPTIONS = {
    "compile_threads": 1,
    "fx_graph_cache": False,
    "pattern_matcher": False,  # It would put the biases back into the matrix products.
    "cpp.vec_isa_ok": True,  # Trying out each of the CPU's instruction sets takes ten seconds.
    "cpp.enable_floating_point_contract_flag": "fast",  # Fused multiply-adds.
    "cpp.enable_unsafe_math_opt_flag": False,  # It would hide a NaN.
    "cpp.simdlen": None,  # The widest that torch itself uses.
    "aot_inductor.enable_line_tables": False,
    "aot_inductor.enable_frame_pointer": False,
}
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    # On its own, the bias is fused with the activation.
    torch.ops.aten.addmm.default: lambda bias, a, b, beta=1, alpha=1: alpha * (a @ b) + beta * bias,
}


def prepare(function: Callable[..., None], example: list[Tensor], library: Path) -> list[str]:
    """Write the C++ beside `library`, and give the command that builds it."""
    source = library.with_suffix(".cpp")
    with temporary_cache_dir(str(library.with_suffix(""))), torch._inductor.config.patch(OPTIONS):
        graph = make_fx(function, DECOMPOSITIONS, tracing_mode="fake", _allow_non_fake_inputs=True)(*example)
        source.write_text(_plan_calls(graph, example).source())
        flags = CppTorchDeviceOptions(vec_isa=pick_vec_isa(), device_type="cpu", aot_mode=True)

    def each(prefix: str, words: list[str]) -> list[str]:
        return [prefix + word.strip() for word in words]

    # Inductor's own command line breaks on paths with spaces.
    options = each("-D", flags.get_definitions()) + each("-", flags.get_cflags() + flags.get_ldflags())
    command = shlex.split(" ".join([flags.get_compiler(), *options, *flags.get_passthrough_args()]))
    command += [*each("-I", flags.get_include_dirs()), str(source), "-o", str(library)]
    return command + each("-L", flags.get_libraries_dirs()) + each("-l", flags.get_libraries())


class _Generated(BaseException):
    """Carries Inductor's Python module out, before Inductor compiles its kernels one by one."""


def _plan_calls(graph: torch.fx.GraphModule, example: list[Tensor]) -> CallPlan:
    """Run the Python module that Inductor writes for `graph`, noting its calls."""

    def generate(lowering: GraphLowering) -> None:
        raise _Generated(lowering.codegen()[0].value, lowering.constants)

    def kernel(_: Any, types: list[str], source: str) -> Callable[..., None]:
        return lambda *tensors: calls.append(FusedCall(source, types, tensors))

    calls: list[Call] = []
    lifted = [tensor for _, tensor in graph.named_buffers(remove_duplicate=False)]  # Inductor takes these first.
    try:
        with mock.patch.object(GraphLowering, "compile_to_module", generate), torch.no_grad():
            torch._inductor.compile(graph, list(example))
    except _Generated as generated:
        code, folded = generated.args
    module: dict[str, Any] = {"__name__": "program"}
    with mock.patch.object(AsyncCompile, "cpp_pybinding", kernel):
        exec(code, module)
    # The kernels do not run now, so what they would write must at least be valid as indices.
    module |= folded | {"empty_strided_cpu": _zeros}
    with _TorchCalls(calls), torch.no_grad():
        if any(output is not None for output in module["call"]([*lifted, *example])):
            raise ValueError("the network changes its tensors in a way that cannot be compiled")
    return CallPlan(calls, example, [*lifted, *folded.values()], sgemm=sgemm_address() is not None)


def _zeros(size: tuple[int, ...], stride: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    with _disable_current_modes():
        tensor = torch.empty_strided(size, stride, dtype=dtype)
        tensor.new_empty(0).set_(tensor.untyped_storage()).zero_()
    return tensor


class _TorchCalls(TorchDispatchMode):
    def __init__(self, calls: list[Call]) -> None:
        super().__init__()
        self.calls = calls

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if not op.is_view and "empty" not in str(op):
            given = {x.untyped_storage().data_ptr() for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)}
            results = result if isinstance(result, tuple | list) else [result]
            new = [None if x is None or x.untyped_storage().data_ptr() in given else x for x in results]
            self.calls.append(TorchCall(str(op), args, kwargs or {}, new))
        return result
