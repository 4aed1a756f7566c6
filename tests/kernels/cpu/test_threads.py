"""The threads that share a compiled step."""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from rltrain.kernels import has_compiler
from rltrain.kernels.cpu.aot import compile_programs
from rltrain.kernels.kernel import Program

pytestmark = pytest.mark.skipif(not has_compiler(), reason="no C++ compiler")


def step(x, y, totals, tiny):
    y.copy_((x.relu() @ x).tanh() @ x.T)
    totals.copy_(y.sum(0) + y.sum(1))
    tiny.copy_(x * 1e-20 * 1e-20)


def compiled(threads):
    """Gives a function that runs the step from blank results, and gives their bytes."""
    x = torch.randn(260, 260, generator=torch.Generator().manual_seed(0))
    results = [torch.zeros(260, 260), torch.zeros(260), torch.zeros(260, 260)]
    (runner,) = compile_programs([Program(nn.Module(), step, [x, *results])], lambda: None, threads)

    def run():
        for result in results:
            result.numpy().fill(7)
        runner()
        return [result.numpy().tobytes() for result in results]

    return run


def test_the_number_of_threads_changes_no_bit():
    expected, run = compiled(1)(), compiled(3)
    assert all(run() == expected for _ in range(50))


def test_helpers_flush_tiny_numbers_when_the_caller_does(request):
    request.addfinalizer(lambda: torch.set_flush_denormal(False))
    alone, shared = compiled(1), compiled(3)
    for flushes in (True, False, True):
        can_flush = torch.set_flush_denormal(flushes)
        expected = alone()
        assert torch.frombuffer(bytearray(expected[2]), dtype=torch.int32).bitwise_and(2**31 - 1).any() != (
            flushes and can_flush
        )
        assert all(shared() == expected for _ in range(50))


def test_two_runs_can_use_one_library_at_once():
    expected = compiled(1)()
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(lambda run: all(run() == expected for _ in range(100)), [compiled(3), compiled(3)]))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_does_not_wait_for_its_parents_helpers():
    run = compiled(3)
    expected = run()
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(run() != expected), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
