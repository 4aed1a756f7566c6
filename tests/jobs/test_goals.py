"""Runs with hindsight replay."""

from pathlib import Path

import pytest

import rltrain
from rltrain import UsageError
from rltrain.types import Clock
from tests.helpers import assert_same_run, check_exact, compose, make_trainer, tiny

LINE = "tests.goals:Line"


def line(agent="dqn", fault="null"):
    return [*tiny(agent, LINE), "buffer=hindsight", f"env.kwargs={{fault:{fault},amounts:{agent in ('sac', 'td3')}}}"]


def test_auto_learns_to_flip_bits_and_needs_hindsight_for_it():
    words = "env=docs.examples.bits:Bits", "env.kwargs.size=7", "trainer.total_steps=2400", "network.hidden=[64]"
    words += "agent.lr=0.01", "trainer.eval_episodes=50", "trainer.objective=is_success", "compile=false"
    assert rltrain.train(*words).summary["metrics"]["is_success"] >= 0.9
    assert rltrain.train(*words, "buffer=uniform").summary["metrics"]["is_success"] < 0.3


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ("rainbow", ["buffer.alpha=0.5", "agent.scale_rewards=true", "agent.normalize_observations=auto"]),
        ("drqn", ["buffer.strategy=episode"]),
        ("sac", ["buffer.strategy=final", "env.frame_stack=2"]),
        ("td3", ["agent.n_step=2"]),
    ],
)
def test_it_resumes_exactly(agent, words, monkeypatch):
    check_exact(monkeypatch, [*line(agent), *words, "env.num_envs=3"], stops=[9, 39, 102])


@pytest.mark.parametrize(
    ("fault", "word"), [("raises_on_batches", "seed=0"), ("mixes_batches", "seed=0"), ("null", "env.subprocess=true")]
)
def test_the_way_to_call_compute_reward_changes_nothing(fault, word, capsys):
    plain = rltrain.train(*line(), "env.num_envs=2")
    assert "takes no batches" not in capsys.readouterr().out
    assert_same_run(plain.run_dir, rltrain.train(*line(fault=fault), "env.num_envs=2", word).run_dir)
    assert ("takes no batches" in capsys.readouterr().out) == (fault != "null")


def test_relabelled_rewards_are_scaled_like_the_stored_ones():
    with make_trainer(*line(), "agent.reward_scale=0.25", "buffer.share=1", "agent.batch_size=99") as trainer:
        for _ in range(30):
            trainer.learner.buffer.add(
                trainer.learner.agent.units.observe(trainer.collector.collect(Clock()).step, Clock())
            )
        assert set(trainer.learner.buffer.sample(Clock()).reward) == {0, -0.25}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("absent", "the env has no compute_reward"),
        ("other_space", "cannot stand in"),
        ("disagrees", "compute_reward disagrees with step: at step 1"),
        ("reads_info", "needs its info argument"),
        ("gets_info", "needs its info argument"),
        ("own_goal", "compute_reward"),
    ],
)
def test_an_unfit_env_is_named_at_the_start_and_auto_does_without(fault, cause, capsys):
    with pytest.raises(UsageError, match=f"buffer=hindsight cannot be used, because .*{cause}"):
        rltrain.train(*line(fault=fault), "run_dir=run")
    assert not Path("run").exists()
    rltrain.train(*tiny("auto"), f"env={LINE}", f"env.kwargs.fault={fault}", "trainer.total_steps=8")
    assert "no hindsight replay, because" in capsys.readouterr().out


def test_an_env_without_goals_is_refused():
    with pytest.raises(UsageError, match="the observation has no goals"):
        rltrain.train(*tiny(), "buffer=hindsight")


@pytest.mark.parametrize(("word", "buffer"), [("seed=0", "hindsight"), ("buffer=uniform", "uniform")])
def test_auto_picks_hindsight_unless_told_otherwise(word, buffer):
    assert compose(f"env={LINE}", word)["choices"]["buffer"] == buffer


def test_a_disagreement_that_shows_only_later_stops_the_run():
    words = "env=tests.goals:Line", "env.kwargs.fault=disagrees_later", "env.num_envs=1", "trainer.total_steps=900"
    with pytest.raises(rltrain.TrainingError, match="compute_reward disagrees with step"):
        rltrain.train(*words, "compile=false")
