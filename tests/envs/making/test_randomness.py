import random

import numpy as np
import pytest
import torch

import rltrain
from rltrain.envs.making import randomness
from tests.helpers import assert_same_run, check_exact, make_trainer, quirk, same_tensors, table

SOURCES = ["numpy", "normal", "random", "torch", "space", "new_space"]


@pytest.fixture(autouse=True)
def _a_short_trial(monkeypatch):
    monkeypatch.setattr(randomness, "TRIAL_STEPS", 40)
    monkeypatch.setattr(randomness, "REVIEW_STEPS", 10)


@pytest.mark.parametrize(("envs", "reseed"), [(1, False), (3, False), (3, True)])
@pytest.mark.parametrize("source", SOURCES)
def test_one_seed_gives_one_run_which_resumes_exactly(source, envs, reseed, monkeypatch, capsys):
    words = [*quirk("Drawing", source=source, reseed=reseed, after=2), f"env.num_envs={envs}"]
    check_exact(monkeypatch, words, stops=[15, 105])
    assert "Warning" not in capsys.readouterr().out
    assert len({row["return"] for row in table("cut", "episodes.csv")}) > 1


@pytest.mark.parametrize("source", ["normal", "torch", "space"])
def test_an_env_that_restores_itself_gets_its_generators_back(source, monkeypatch):
    check_exact(monkeypatch, [*quirk("Saving", source=source), "env.num_envs=3"], stops=[15, 105])


@pytest.mark.parametrize("source", SOURCES)
def test_evaluating_changes_nothing_and_the_callers_generators_stay_as_they_were(source):
    def draws():
        return np.random.normal(), random.random(), torch.rand(()).item()

    def seed():
        np.random.seed(1), random.seed(1), torch.manual_seed(1)
        return draws()

    seed()
    expected = draws()
    seed()
    runs = [rltrain.train(*quirk("Drawing", source=source), f"trainer.eval_every={n}").run_dir for n in (0, 7)]
    assert draws() == expected
    assert same_tensors(*runs)
    assert not same_tensors(runs[0], rltrain.train(*quirk("Drawing", source=source), "seed=1").run_dir)


def test_subprocesses_draw_the_same():
    words = *quirk("Drawing", source="numpy"), "env.num_envs=2", "trainer.eval_every=0", "trainer.eval_episodes=1"
    assert_same_run(rltrain.train(*words).run_dir, rltrain.train(*words, "env.subprocess=true").run_dir)


@pytest.mark.parametrize("source", ["numpy", "space"])
def test_a_first_draw_after_the_trial_is_noticed(source, monkeypatch):
    monkeypatch.setattr(randomness, "TRIAL_STEPS", 1)
    monkeypatch.setattr(randomness, "TRIAL_STEPS_EACH", 1)
    check_exact(monkeypatch, [*quirk("Drawing", source=source, after=5), "env.num_envs=3"], stops=[9, 78])


@pytest.mark.parametrize(("words", "swapped"), [(quirk("Lamps"), []), (quirk("Drawing", source="random"), ["random"])])
def test_only_the_generators_in_use_are_swapped_after_the_trial(words, swapped):
    with make_trainer(*words) as trainer:
        for _ in range(60):
            trainer.collector.collect(trainer.clock)
        assert trainer.collector._envs._usage.swapped == swapped


def test_every_copy_gets_the_layout_that_was_trained_on():
    result = rltrain.train(*quirk("Wired", steps=600), "agent.gamma=0", "agent.lr=0.02", "trainer.update_every=1")
    assert result.summary["return_mean"] == 10
    first, second = (rltrain.load_env(result.run_dir, trust_code=True).unwrapped for _ in range(2))
    assert (first.marks, first.wiring.tolist()) == (second.marks, second.wiring.tolist())
