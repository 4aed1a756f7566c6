"""Choosing a device, on a machine that is made to list GPUs."""

import tempfile

import pytest
import torch

import rltrain
from rltrain import UsageError
from rltrain.agents.costs import batch_flops
from rltrain.kernels import devices
from tests.helpers import make_trainer, tiny

LARGE = devices.LEAST_FLOPS


@pytest.fixture
def broken(monkeypatch, tmp_path):
    """There are two GPUs. Those whose numbers are put in this set cannot run."""
    numbers = set()
    ones = torch.ones

    def ones_on_gpu(*shape, device=None, **options):
        if getattr(device, "type", None) != "cuda":
            return ones(*shape, device=device, **options)
        if device.index in numbers:
            raise RuntimeError("CUDA error: no kernel image is available\nCompile with more flags")
        return ones(*shape)

    monkeypatch.setattr(devices, "_gpus", lambda: [torch.device("cuda", number) for number in range(2)])
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "ones", ones_on_gpu)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return numbers


def placed(flops, before=None):
    with devices.place("auto", lambda: flops, before) as (device, reason):
        return str(device), reason


def test_a_small_network_trains_on_the_cpu_and_the_run_says_why(broken, capsys):
    assert rltrain.train(*tiny(steps=30), "device=auto").summary["device"] == "cpu"
    assert "too little for a GPU" in capsys.readouterr().out


def test_the_work_is_the_products_of_a_batch():
    with make_trainer(*tiny()) as trainer:
        assert batch_flops(trainer.learner.agent) == 8 * 2 * (4 * 8 + 8 * 8 + 8 * 2)


def test_large_work_takes_a_gpu_that_can_run(broken):
    assert placed(LARGE) == ("cuda:0", "a batch takes 30 MFLOP")
    broken.add(0)
    assert placed(LARGE)[0] == "cuda:1"
    broken.add(1)
    device, reason = placed(LARGE)
    assert (device, "no kernel image" in reason, "\n" in reason) == ("cpu", True, False)
    with pytest.raises(UsageError, match=r"cannot run on cuda:1.*device=cpu"):
        devices.choose_device("cuda:1")


def test_a_resumed_run_keeps_its_kind_of_device(broken):
    assert (placed(LARGE, "cpu")[0], placed(1, "cuda")[0]) == ("cpu", "cuda:0")


def test_runs_at_the_same_time_spread_over_the_gpus(broken):
    with devices.place("auto", lambda: LARGE) as first:
        assert placed(LARGE)[0] == "cuda:1"
        with devices.place("auto", lambda: LARGE) as second:
            assert (first.device.index, second.device.index, placed(LARGE)[0]) == (0, 1, "cuda:0")
    assert placed(LARGE)[0] == "cuda:0"
