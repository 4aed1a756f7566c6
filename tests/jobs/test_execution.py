import pytest
import torch

import rltrain
from rltrain.jobs import execution
from rltrain.kernels import has_compiler
from tests.helpers import compose, make_trainer, tiny

WIDE = ["network.hidden=[512,512]", "agent.batch_size=128"]
IMAGES = ["env=tests.tasks:Spaced-v0", "env.kwargs.observations=channels_first"]
COMPILED = [*WIDE, *IMAGES, "compile=true"]

pytestmark = pytest.mark.skipif(not has_compiler(), reason="no C++ compiler")


@pytest.fixture(autouse=True)
def no_limit_from_outside(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def threads_of(*words):
    """The run's, and torch's own."""
    seen = []

    class Look:
        def on_start(self, run):
            seen.append(torch.get_num_threads())

    return rltrain.train(*words, callbacks=[Look()]).summary["threads"], *seen


@pytest.mark.parametrize(
    ("words", "cores", "threads"),
    [
        ([*IMAGES, "compile=true"], 8, (1, 1)),
        ([*WIDE, "compile=true"], 8, (1, 1)),
        (COMPILED, 8, (2, 1)),
        ([*WIDE, *IMAGES], 8, (1, 1)),
        (COMPILED, 1, (1, 1)),
        ([*COMPILED, "trainer.threads=1"], 8, (1, 1)),
        ([*COMPILED, "trainer.threads=2"], 1, (2, 2)),
        (["trainer.threads=3"], 1, (3, 3)),
    ],
)
def test_threads_follow_the_network_the_backend_and_the_cores(words, cores, threads, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: cores)
    assert threads_of(*tiny(steps=30), *words) == threads


def test_omp_num_threads_limits_the_choice(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads_of(*tiny(steps=30), *COMPILED) == (1, 1)


def test_a_resumed_run_keeps_its_threads_unless_told_otherwise(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    resume = f"resume={rltrain.train(*tiny(steps=30), *COMPILED).run_dir}"
    monkeypatch.setattr("loky.cpu_count", lambda: 8)
    assert rltrain.train(resume, "trainer.total_steps=31").summary["threads"] == 1
    assert rltrain.train(resume, "trainer.total_steps=32", "trainer.threads=2").summary["threads"] == 2


@pytest.mark.parametrize(
    ("agent", "words", "backend"),
    [
        ("dqn", ["trainer.total_steps=15000"], "compiled"),  # An update every 4 steps.
        ("dqn", ["trainer.total_steps=8000"], "eager"),
        ("dqn", ["trainer.total_steps=2000", "trainer.updates_per_round=8"], "compiled"),
        ("dqn", ["trainer.total_steps=50000", "trainer.max_updates=500"], "eager"),
        ("dqn", ["trainer.total_steps=50000", "trainer.max_minutes=0.1"], "eager"),
        ("ppo", ["trainer.total_steps=15000"], "eager"),
        ("ppo", ["trainer.total_steps=20000"], "compiled"),
    ],
)
def test_auto_compiles_where_the_budget_repays_it(agent, words, backend):
    with make_trainer(*tiny(agent), *words) as trainer:
        assert execution.choose_backend(compose(*tiny(agent)), trainer) == backend
