"""Envs that fail."""

from pathlib import Path

import numpy as np
import pytest

import rltrain
from rltrain import TrainingError, UsageError
from rltrain.runs.snapshots import Snapshot
from tests import tasks
from tests.helpers import assert_same_run, command, events, quirk, snapshots, summary, table

NO_EVALUATION = "trainer.eval_every=0", "trainer.eval_episodes=1"


@pytest.mark.parametrize(
    ("agent", "failure", "saved_at", "message"),
    [
        ("dqn", {"how": "raise", "at": 25}, 72, r"solver diverged, at .*quirks\.py, line"),
        ("ppo_lstm", {"how": "exit", "at": 25}, 72, r"called sys\.exit"),
        ("drqn", {"where": "reset", "at": 3}, 57, "solver diverged"),
        ("dqn", {"at": 1, "only_evaluation": True}, 48, "solver diverged"),
    ],
)
def test_a_failure_takes_a_snapshot_that_resumes_exactly(agent, failure, saved_at, message):
    words = *quirk("Failing", agent, **failure), "env.num_envs=3"
    with pytest.raises(TrainingError, match=rf"(?s){message}.*step-0+{saved_at},.*env\.on_error=skip"):
        rltrain.train(*words, "run_dir=run")
    Path("mended").touch()
    assert_same_run(rltrain.train("resume=run", trust_code=True).run_dir, rltrain.train(*words).run_dir)


def test_a_failed_last_evaluation_loses_nothing():
    with pytest.raises(TrainingError):
        rltrain.train(*quirk("Failing", at=1, only_evaluation=True), *NO_EVALUATION, "run_dir=run")
    assert snapshots("run")[-1].name == "step-000000120"
    Path("mended").touch()
    assert rltrain.train("resume=run", trust_code=True).summary["return_mean"] is not None


@pytest.mark.parametrize("hook", ["on_step", "on_update", "on_evaluation"])
def test_a_failing_callback_loses_no_update(hook, monkeypatch):
    words = *quirk("Lamps"), "trainer.updates_per_round=3", "trainer.callbacks=[{_target_:rltrain.Callback}]"
    with monkeypatch.context() as patch:
        patch.setattr(rltrain.Callback, hook, lambda self, run: 1 / (run.steps - 96))
        with pytest.raises(TrainingError, match=r"ZeroDivisionError.*step-000000096"):
            rltrain.train(*words, "run_dir=run")
    assert_same_run(rltrain.train("resume=run", trust_code=True).run_dir, rltrain.train(*words).run_dir)


def test_a_failure_in_close_costs_one_warning(capsys):
    assert rltrain.train(*quirk("Failing", where="close", at=1)).summary["status"] == "finished"
    assert capsys.readouterr().out.count("failed in close()") == 1


@pytest.mark.parametrize("agent", ["drqn", "ppo"])
def test_skipping_cuts_the_episode_and_makes_up_no_step(agent):
    words = "env.on_error=skip", "env.num_envs=2", "trainer.callbacks=[{_target_:tests.tasks.Witness}]"
    result = rltrain.train(*quirk("Failing", agent, at=25), *words)
    assert result.summary["env_errors"] == 4
    assert events(result.run_dir)["env/errors"][-1] == (120, 4)
    assert [row["step"] for row in table(result.run_dir, "episodes.csv")][::2] == [19, 39, 67, 87, 115]
    for step in tasks.Witness.seen:
        assert step.reward.tolist() == (step.obs.leaves[0].argmax(1) == step.action[:, 0]).tolist()


def test_no_window_spans_a_skipped_failure():

    run_dir = rltrain.train(*quirk("Failing", steps=40, at=25), "env.on_error=skip").run_dir
    snapshot = Snapshot(snapshots(run_dir)[-1])
    snapshot.check_resumable()
    ages = snapshot.buffer()["ring"]["age"]
    assert np.diff(np.flatnonzero(ages == 0)).tolist() == [11, 11, 5, 11]


def test_skipping_ends_at_the_limit_and_covers_resets_and_evaluations():
    words = *quirk("Failing", where="reset", at=2), "env.on_error=skip", "trainer.eval_envs=1"
    with pytest.raises(TrainingError, match=r"one failure more than env\.max_errors=3"):
        rltrain.train(*words, "env.max_errors=3", "run_dir=run")
    assert (
        rltrain.train("resume=run", "env.max_errors=99", trust_code=True).summary["env_errors"] == 12
    )  # At the end of each episode.


@pytest.mark.parametrize(
    ("how", "word", "logged"),
    [("hang", "env.step_timeout=1", "did not answer within"), ("segfault", "env.on_error=skip", "in count")],
)
def test_a_process_that_hangs_or_crashes_is_replaced(how, word, logged):
    result = rltrain.train(*quirk("Failing", steps=40, how=how), "env.subprocess=true", "trainer.eval_episodes=0", word)
    assert (result.summary["status"], result.summary["env_errors"]) == ("finished", 1)
    assert logged in (result.run_dir / "train.log").read_text()


def test_a_timeout_needs_a_subprocess():
    with pytest.raises(UsageError, match=r"env\.subprocess=true"):
        rltrain.train("env.step_timeout=1")


def test_a_segfault_leaves_a_traceback():
    assert command(*quirk("Failing", how="segfault"), "run_dir=run").returncode < 0
    assert "quirks.py" in Path("run/train.log").read_text().partition("Segmentation fault")[2]


def test_a_signal_in_a_long_step_says_what_it_waits_for(capsys):
    with pytest.raises(rltrain.Interrupted):
        rltrain.train(*quirk("Failing", how="slow"), "run_dir=run")
    assert (
        "Got SIGTERM, and will stop with a snapshot. Waiting for the env to finish step 25" in capsys.readouterr().out
    )
    assert summary("run")["steps"] == 25
