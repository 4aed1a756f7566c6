import pytest

import rltrain
from tests.helpers import tiny

WIDE = ["network.hidden=[512,512]", "agent.batch_size=128"]


@pytest.mark.parametrize(
    ("words", "cores", "threads"),
    [([], 8, 1), (WIDE, 8, 2), (WIDE, 1, 1), ([*WIDE, "trainer.threads=1"], 8, 1), (["trainer.threads=3"], 1, 3)],
)
def test_threads_follow_the_network_and_the_cores(words, cores, threads, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: cores)
    assert rltrain.train(*tiny(steps=30), *words).summary["threads"] == threads


@pytest.mark.parametrize(
    ("words", "threads"), [(["agent=rainbow"], 1), (["network.hidden=[256,256]", "agent.batch_size=128"], 2)]
)
def test_threads_are_the_faster_count_on_both_sides_of_the_benchmarked_threshold(words, threads, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 8)
    short = "env=LunarLander-v3", "device=cpu", "trainer.total_steps=8", "trainer.eval_episodes=0"
    assert rltrain.train(*short, *words).summary["threads"] == threads


def test_a_resumed_run_keeps_its_threads_unless_told_otherwise(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    resume = f"resume={rltrain.train(*tiny(steps=30), *WIDE).run_dir}"
    monkeypatch.setattr("loky.cpu_count", lambda: 8)
    assert rltrain.train(resume, "trainer.total_steps=31").summary["threads"] == 1
    assert rltrain.train(resume, "trainer.total_steps=32", "trainer.threads=2").summary["threads"] == 2
