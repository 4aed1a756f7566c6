"""Running the C++ compiler."""

import hashlib
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from rltrain.kernels.compiler import compiler

# None of these lets the compiler assume that there is no NaN, or change the order of a sum. The code has its own
# vectors, so looking for more would only take time.
FLAGS = (
    "-std=c++17 -O2 -fPIC -pthread -w -fno-exceptions -fno-tree-vectorize "
    "-ffp-contract=fast -fno-math-errno -fno-trapping-math"
)


def native_command() -> list[str]:
    """The compiler and its flags. Arguments in `CXX` may choose another CPU than this machine's."""
    start = compiler()
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    if is_x86 and not any(word.startswith("-march=") for word in start):
        start.append("-march=native")
    return [*start, *FLAGS.split()]


def cache_key(units: Sequence[str]) -> str:
    """It covers all that the library's code depends on."""
    toolchain = [
        native_command(),
        shutil.which(compiler()[0]),
        subprocess.run([*compiler(), "--version"], capture_output=True).stdout,
        sorted(item for item in torch.cpu.get_capabilities().items() if not item[0].startswith("num_")),
    ]
    return hashlib.sha256(repr((units, toolchain)).encode()).hexdigest()[:32]


def build_library(units: Sequence[str], library: Path) -> None:
    command = native_command()
    # In a new directory, so that the compiler of a killed run cannot write over a later one's work.
    with tempfile.TemporaryDirectory(prefix="rltrain-build-") as scratch:

        def compile_unit(number: int, text: str) -> str:
            Path(scratch, f"{number}.cpp").write_text(text, encoding="utf-8")
            _run([*command, "-c", f"{scratch}/{number}.cpp", "-o", f"{scratch}/{number}.o"])
            return f"{scratch}/{number}.o"

        with ThreadPoolExecutor() as pool:
            objects = list(pool.map(compile_unit, range(len(units)), units))
        _run([*command, "-shared", *objects, "-o", f"{scratch}/program.so"])
        shutil.copyfile(Path(scratch, "program.so"), library)


def _run(command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stderr.strip()}")
