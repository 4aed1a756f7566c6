import re
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import rltrain
from rltrain.kernels import Kernel, has_compiler, start_backend
from rltrain.kernels.cpu import aot, building, cache
from rltrain.kernels.cpu.codegen import Source
from rltrain.types import Clock
from tests.helpers import (
    AGENTS,
    AVERAGED,
    HELD_NOISE,
    MUNCHAUSEN,
    ROOT,
    SIGNAL_AT,
    assert_same_run,
    interrupt,
    make_trainer,
    tensors,
    tiny,
)

needs_compiler = pytest.mark.skipif(not has_compiler(), reason="no C++ compiler")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def train_with(backend, words, device="cpu"):
    """Actions and the agent's state after some updates. Collection is eager, so both backends see the same data."""
    with make_trainer(*words, "agent.optimizer.eps=1e-3", device=device) as trainer:
        agent, buffer, clock = trainer.learner.agent, trainer.learner.buffer, Clock()
        while not buffer.ready or len(buffer) < 24:
            step = trainer.collector.collect(clock).step
            buffer.add(step)
        assert start_backend(trainer.learner.rehearse(trainer.collector.count), backend) == backend
        metrics = []
        for clock.updates in range(6):
            metrics.append(agent.update(buffer.sample(clock), clock).metrics)
        return metrics, agent.act(step.obs, clock), agent.state_dict()


@needs_compiler
@pytest.mark.parametrize("agent", AGENTS)
def test_compiled_runs_resume_exactly_and_agree_with_eager(agent, monkeypatch):
    """One test, so that each graph is compiled once."""
    words = [*tiny(agent), "agent.optimizer.eps=1e-3", SIGNAL_AT]
    assert_close(train_with("compiled", words), train_with("eager", words), rtol=1e-3, atol=1e-5)
    whole = rltrain.train(*words, "compile=true")
    interrupt(monkeypatch, 76, *words, "compile=true", "run_dir=cut")
    assert rltrain.train("resume=cut", trust_code=True).summary["backend"] == "compiled"
    assert_same_run(whole.run_dir, "cut")


@needs_compiler
def test_compiled_images_masks_and_hl_gauss_agree_with_eager():
    for env, word in [("Spaced", "env.kwargs.observations=nested"), ("Masked", "agent.optimizer=rmsprop")]:
        words = [*tiny("c51", f"tests.tasks:{env}-v0"), word, "agent.head.targets=hl_gauss", "network.layer_norm=true"]
        assert_close(train_with("compiled", words), train_with("eager", words), rtol=1e-3, atol=1e-5)


@needs_compiler
@pytest.mark.parametrize(("agent", "word"), [("rainbow", HELD_NOISE), ("sac", "agent.state_dependent_std=false")])
def test_compiled_held_noise_and_averaging_agree_with_eager(agent, word):
    words = [*tiny(agent), word, AVERAGED, "env.num_envs=8"]
    assert_close(train_with("compiled", words), train_with("eager", words), rtol=1e-3, atol=1e-5)


@needs_compiler
@pytest.mark.parametrize("agent", ["sac", "ppo"])
def test_compiled_nested_actions_agree_with_eager(agent):
    words = [*tiny(agent, "tests.tasks:Order"), "env.kwargs.masked=true"]
    assert_close(train_with("compiled", words), train_with("eager", words), rtol=1e-3, atol=1e-5)


@needs_compiler
@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ("sac", ["network=residual", "network.memory=gru", "agent.sequence_length=2", "agent.burn_in=1"]),
        ("c51", [MUNCHAUSEN, "env=tests.tasks:Masked-v0"]),
    ],
)
def test_compiled_parts_that_no_agents_name_selects_agree_with_eager(agent, words):
    words = [*tiny(agent), *words]
    assert_close(train_with("compiled", words), train_with("eager", words), rtol=1e-3, atol=1e-5)


@needs_gpu
@pytest.mark.parametrize("agent", AGENTS)
def test_cuda_graphs_agree_with_eager(agent):
    found, expected = (train_with(backend, tiny(agent), "cuda") for backend in ("cuda_graph", "eager"))
    assert_close(found, expected, rtol=1e-3, atol=1e-5)


@needs_gpu
def test_a_gpu_run_goes_on_on_the_cpu():
    result = rltrain.train(*tiny("rainbow"), "device=cuda")
    assert result.summary["backend"] == "cuda_graph"
    assert rltrain.train(f"resume={result.run_dir}", "device=cpu", "trainer.total_steps=160").summary["steps"] == 160


def test_with_no_compiler_there_is_one_notice(monkeypatch, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert rltrain.train(*tiny(), "compile=true").summary["backend"] == "eager"
    assert capsys.readouterr().out.count("No C++ compiler") == 1


@needs_compiler
def test_a_failed_compile_costs_one_notice_and_changes_nothing(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("RLTRAIN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("rltrain.kernels.cpu.codegen.PRELUDE", "#error no")
    result = rltrain.train(*tiny(), "compile=true")
    assert result.summary["backend"] == "eager"
    assert capsys.readouterr().out.count("Could not compile") == 1
    assert_close(tensors(result.run_dir), tensors(rltrain.train(*tiny(), "compile=false").run_dir), rtol=0, atol=0)


def test_only_the_cpu_backend_and_cudas_queued_seed_use_torchs_private_parts():
    private = re.compile(r"torch(\.\w+)*\._[a-z]|torch\.fx\.experimental|from torch\S* import .*\b_[a-z]")
    texts = {x: x.read_text().replace("torch.cuda._lazy_seed_tracker", "") for x in (ROOT / "rltrain").rglob("*.py")}
    users = {path.parent for path, text in texts.items() if private.search(text)}
    assert users == {ROOT / "rltrain/kernels/cpu"}


@needs_compiler
def test_a_torch_without_a_private_function_still_trains_and_plays():
    program = f"""if True:
        import sys, torch.nn.utils.stateless, rltrain
        del torch.nn.utils.stateless._reparametrize_module
        run_dir = rltrain.train(*{tiny()}, "compile=false").run_dir
        assert rltrain.load_policy(run_dir).act([0, 0, 0, 0]) in (0, 1)
        assert "rltrain.kernels.cpu" not in sys.modules
        assert rltrain.train(*{tiny()}, "compile=true").summary["backend"] == "eager"
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Could not compile") == 1


def test_a_damaged_cache_entry_is_rebuilt(monkeypatch, tmp_path):
    monkeypatch.setenv("RLTRAIN_CACHE_DIR", str(tmp_path))
    builds = []

    def fetch(key):
        def build(path):
            builds.append(key)
            path.write_text(f"library {key}")

        with cache.entry(key, build) as library:
            assert library.read_text() == f"library {key}"

    for key in "baba":
        fetch(key)
    assert builds == ["b", "a"]
    (tmp_path / "a.so").write_bytes(b"libr")
    for key in "ba":
        fetch(key)
    assert builds == ["b", "a", "a"]


@needs_compiler
def test_the_cache_key_tells_graphs_apart_but_not_values():
    def key(function, size=2, fill=1.0, dtype=torch.float32):
        tensors = [torch.full((size,), fill, dtype=dtype) for _ in range(2)]
        return building.cache_key(Source([aot.make_plan(lambda a, b: a.copy_(function(a, b)), tensors)], 1).units)

    different = [key(torch.sub), key(torch.add), key(lambda a, b: b - a), key(torch.sub, size=3)]
    different += [key(torch.sub, dtype=torch.float64), key(lambda a, b: a * 2), key(lambda a, b: a * 3)]
    assert len(set(different)) == len(different)
    assert key(torch.sub, fill=5.0) == different[0]
    for untraceable in (lambda a, b: a * b.sum().item(), lambda a, b: a[b > 0], lambda a, b: nn.functional.dropout(a)):
        with pytest.raises(ValueError, match="the network"):
            key(untraceable)


@needs_compiler
@pytest.mark.parametrize("encoder", ["Pretrained", "Normed", "Attending"])
def test_compiled_users_encoders_agree_with_eager(encoder):
    words = [*tiny(), f"network.encoder._target_=tests.encoders.{encoder}", "agent.optimizer.weight_decay=0.1"]
    assert_close(train_with("compiled", words), train_with("eager", words), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("flaw", [0.0, 0.01, torch.nan])
def test_a_program_that_is_wrong_in_one_number_is_not_used(flaw, monkeypatch, capsys, tmp_path):
    def miscompile(programs, on_build, threads):
        def run(program):
            program.run()
            if hasattr(program.module, "optimizer"):
                program.module.optimizer.rule.mean[-1] *= 1 + flaw

        runners = [partial(run, program) for program in programs]
        for number, runner in enumerate(runners):
            runner.fingerprint = str(number)
        return runners

    monkeypatch.setenv("RLTRAIN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(aot, "compile_programs", miscompile)
    monkeypatch.setenv("CXX", sys.executable)
    result = rltrain.train(*tiny(), "compile=true")
    assert result.summary["backend"] == ("eager" if flaw else "compiled")
    assert capsys.readouterr().out.count("other numbers than plain PyTorch") == bool(flaw)
    assert_same_run(result.run_dir, rltrain.train(*tiny(), "compile=false").run_dir)


@needs_compiler
def test_the_cache_key_covers_the_compiler_its_flags_and_the_cpu(monkeypatch):
    keys = [building.cache_key(["source"])]
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    keys.append(building.cache_key(["source"]))
    monkeypatch.setattr(building, "FLAGS", "-O1")
    keys.append(building.cache_key(["source"]))
    monkeypatch.setenv("CXX", sys.executable)
    assert len({*keys, building.cache_key(["source"])}) == 4


def test_a_kernel_refuses_another_shape():
    kernel = Kernel(nn.Linear(1, 1), lambda x: (x + 1,))
    kernel(np.zeros((2, 3)))
    for wrong in (np.zeros((1, 3)), np.zeros(3), 0.0):
        with pytest.raises(ValueError, match=r"shape \(2, 3\)"):
            kernel(wrong)


def test_with_no_place_for_a_cache_a_temporary_one_serves(monkeypatch):
    monkeypatch.setenv("RLTRAIN_CACHE_DIR", "/dev/null/cache")
    with cache.entry("a", lambda path: path.write_text("library")) as library:
        assert library.read_text() == "library"
