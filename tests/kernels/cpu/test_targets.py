"""Random programs against torch, for each compiler and vector width, under sanitizers.

The test suite tries one seed on some targets. scripts/check_compiler tries many on all.
"""

import os
import random

import pytest
import torch
from torch.testing import assert_close

from rltrain.kernels.cpu import loops, products
from tests.kernels.cpu import standalone
from tests.kernels.cpu.programs import KINDS
from tests.kernels.cpu.standalone import Target

CHECKS = "-fsanitize=address,undefined"
QEMU = "qemu-aarch64 -L /usr/aarch64-linux-gnu"
LEVELS = {
    "sse2": "",
    "sse4_2": "-march=x86-64-v2",
    "avx": "-mavx",
    "avx2": "-march=x86-64-v3",
    "avx512vl": "-march=x86-64-v4",
}
TARGETS = {
    **{
        f"{compiler}-{feature}": Target(compiler, f"{level} {CHECKS}", feature)
        for compiler in ("g++", "clang++")
        for feature, level in LEVELS.items()
    },
    # Sanitizers change what the optimizer does, so the code that users run is tried too.
    "g++-native": Target("g++", "-march=native"),
    "clang++-native": Target("clang++", "-march=native"),
    "g++-races": Target("g++", "-fsanitize=thread"),
    "g++-aarch64": Target("aarch64-linux-gnu-g++", CHECKS, emulator=QEMU),
    "clang++-aarch64": Target("clang++ --target=aarch64-linux-gnu", "", emulator=QEMU),
}
QUICK = ["g++-avx512vl", "g++-avx2", "clang++-native", "clang++-sse4_2", "g++-aarch64"]
SEEDS = os.environ.get("COMPILER_SEEDS")
FIRST_SEED = int(os.environ.get("COMPILER_FIRST_SEED", 0))


@pytest.mark.parametrize("name", TARGETS if SEEDS else QUICK)
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + int(SEEDS or 1)))
def test_random_programs_agree_with_torch(name, seed, tmp_path, monkeypatch):
    if reason := TARGETS[name].why_not(tmp_path):
        pytest.skip(f"{name}: {reason}")
    for module in (loops, products):
        monkeypatch.setattr(module, "LEAST_WORK_FOR_THREADS", 0)
    for limit in ("LEAST_WORK_FOR_SKIPPING", "LEAST_COLUMNS_FOR_SKIPPING"):
        monkeypatch.setattr(products, limit, 0)
    rng = random.Random(f"{name} {seed}")
    threads = rng.choice([2, 3, 5] if "races" in name else [1, 1, 2, 3, 5])
    programs, expected = zip(*(_prepare(*kind(rng)) for kind in KINDS), strict=True)
    standalone.run(programs, TARGETS[name], threads, tmp_path)
    for kind, (_, found), wanted in zip(KINDS, programs, expected, strict=True):
        for number, (x, y) in enumerate(zip(found, wanted, strict=True)):
            size = y.nan_to_num(0, 0, 0).abs().max().item() if y.is_floating_point() else 0
            tolerance = {"rtol": 1e-4, "atol": 1e-5 * max(size, 1)} if y.is_floating_point() else {}
            place = f"Tensor {number} of {kind.__name__}, with {threads} threads"
            assert_close(x, y, equal_nan=True, msg=lambda text, place=place: f"{place}: {text}", **tolerance)


def _prepare(function, inputs):
    def flat(*tensors):
        for output, value in zip(tensors[len(inputs) :], function(*tensors[: len(inputs)]), strict=True):
            output.copy_(value.detach())

    changed = [x.clone() for x in inputs]
    results = [value.detach() for value in function(*changed)]
    return (flat, [*inputs, *(torch.zeros(x.shape, dtype=x.dtype) for x in results)]), changed + results
