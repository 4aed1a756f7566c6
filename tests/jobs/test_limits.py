"""Sizes that cannot fit, and runs that cannot share a process."""

import threading
from pathlib import Path

import pytest

import rltrain
from rltrain import UsageError
from rltrain.cli import main
from rltrain.sweeps import launching
from tests.helpers import tiny


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("agent.batch_size=1e9", "agent.batch_size=1000000000 needs about"),
        ("env.num_envs=1e7", "env.num_envs=10000000.0 must be less than"),
        ("env.num_envs=9e5", "env.num_envs=900000 needs about"),
        ("env.num_envs=500 env.subprocess=true env.workers=500", "env.num_envs=500 needs about"),
        ("env.frame_stack=1e8", "env.frame_stack=100000000.0 must be less than"),
        ("agent=c51 agent.head.atoms=1e6", "agent.head.atoms=1000000.0 must be less than"),
        ("agent=qr_dqn agent.head.quantiles=9000", "its head"),
        ("agent=iqn agent.batch_size=500000", "agent.batch_size=500000 needs about"),
        ("agent=tqc env=Pendulum-v1 agent.critics=5 agent.batch_size=30000", "agent.batch_size=30000 needs about"),
        ("network.hidden=[30000,30000]", "network.hidden=[30000, 30000]"),
        ("agent=drqn network.memory_size=1e5", "network.memory_size=100000"),
        ("agent=drqn agent.sequence_length=1e8", "its sequences"),
        ("trainer.eval_episodes=1e10", "trainer.eval_episodes=10000000000.0 must be less than"),
        ("trainer.actors=1000", "trainer.actors=1000 needs about"),
        ("env=tests.quirks:Endless env.kwargs.side=observation", "observation, Discrete(4294967296)"),
        ("env=tests.quirks:Endless env.kwargs.side=action", "the action, Discrete(4294967296)"),
        ("-m seed=range(10000000)", "at most 100,000 jobs"),
        ("-m seed=range(1000) agent.n_step=range(1,1000)", "seed and agent.n_step"),
    ],
)
def test_what_cannot_fit_is_refused_before_it_is_made(words, message, monkeypatch, capsys):
    monkeypatch.setattr("rltrain.system.ram.ram_limit", lambda: 4 * 10**9)
    assert main([*words.split(), "trainer.total_steps=1"] + ["agent=dqn"] * ("agent=" not in words)) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())


def test_further_seeds_of_a_setting_are_not_checked_one_by_one(monkeypatch):
    checked = []
    check_job = launching.check_job
    monkeypatch.setattr(launching, "check_job", lambda *a, **k: checked.append(a) or check_job(*a, **k))
    monkeypatch.setattr(launching.Launcher, "run", lambda self, jobs: [launching.Exit(0)] * len(jobs))
    assert main(["-m", *tiny(), "seed=range(1000)", "agent.lr=0.1,0.2"]) == 0
    assert len(checked) == 2


def test_a_second_thread_may_not_train(monkeypatch):
    errors = []

    def train():
        with pytest.raises(UsageError, match="Another thread") as caught:
            rltrain.train(*tiny())
        errors.append(caught)

    def on_start(self, run):
        (thread := threading.Thread(target=train)).start()
        thread.join()

    monkeypatch.setattr(rltrain.Callback, "on_start", on_start)
    rltrain.train(*tiny(), "trainer.callbacks=[{_target_:rltrain.Callback}]")
    assert len(errors) == 1
