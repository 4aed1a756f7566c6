import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml

import rltrain
from rltrain import UsageError
from tests.helpers import (
    HELD_NOISE,
    ROOT,
    SIGNAL_AT,
    assert_same_run,
    config_of,
    events,
    interrupt,
    same_tensors,
    snapshots,
    table,
    tensors,
    tiny,
)

WORDS = tiny("rainbow")


@pytest.fixture
def run():
    return rltrain.train(*WORDS, "run_dir=run").run_dir


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"}


def test_a_moved_snapshot_needs_nothing_else(run):
    shutil.move(snapshots(run)[0], "a copy = é")
    result = rltrain.train("resume=a copy = é")
    assert result.run_dir.parent.name == "runs"
    assert_same_run(run, result.run_dir)


def test_a_moved_run_goes_on_where_it_is(run):
    shutil.move(run, "moved")
    assert rltrain.train("resume=moved", "trainer.total_steps=130").run_dir == Path("moved").absolute()
    assert not run.exists()


@pytest.mark.parametrize("words", [[*WORDS, "run_dir=run"], ["resume=run"], [*WORDS, "resume=run"]])
def test_a_finished_run_says_so_and_stays_as_it_is(run, words, capsys):
    before = contents(run)
    assert rltrain.train(*words).summary["status"] == "finished"
    assert "already finished" in capsys.readouterr().out
    assert contents(run) == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*WORDS, "run_dir=run", "agent.lr=0.5", "seed=3"], r"seed: 0 -> 3\n  agent.lr: 0.001 -> 0.5"),
        ([*WORDS, "run_dir=run", "trainer.total_steps=50"], "total_steps: 120 -> 50"),
        (["resume=run", "network.hidden=[4]"], r"network.hidden: \[8, 8\] -> \[4\]"),
        (["resume=run", "buffer.capacity=99"], "buffer.capacity: 64 -> 99"),
        (["resume=run", "agent.head.atoms=3"], "agent.head.atoms"),
        (["resume=run", "env.num_envs=2"], "env.num_envs"),
        (["resume=run", "agent=dqn"], "agent=rainbow, which a resume cannot change"),
        (["resume=run", "agent=auto"], "agent=rainbow, which a resume cannot change"),
        (["resume=run", "agent.lrr=1"], "Did you mean agent.lr"),
        (["resume=run", "init_from=run"], "only one"),
        (["resume=run/best"], "weights only"),
        (["resume=run/tensorboard"], "neither a run directory nor a snapshot"),
        (["resume=run/snapshots/step-000000048", "run_dir=run"], "newer snapshots"),
        ([*WORDS, "init_from=run", "network.hidden=[8,9]"], r"network.hidden is \[8, 8\] there and \[8, 9\] here"),
        ([*WORDS, "init_from=run", "env=Acrobot-v1"], r"is \[4\] there and \[6\] here"),
    ],
)
def test_refusals_change_nothing(run, words, message):
    before = contents(".")
    with pytest.raises(UsageError, match=message):
        rltrain.train(*words)
    assert contents(".") == before
    assert not Path("runs").exists()


def test_an_older_snapshot_forks_and_spares_the_newer(run):
    before = contents(run)
    fork = rltrain.train(f"resume={snapshots(run)[0]}").run_dir
    assert contents(run) == before
    assert_same_run(run, fork)
    assert events(fork)["episode/return"] == events(run)["episode/return"]


def test_a_fork_command_can_be_repeated_but_takes_no_other_runs_place(run, monkeypatch):
    words = f"resume={snapshots(run)[0]}", "run_dir=fork", "agent.lr=0.1", SIGNAL_AT, "trust_code=true"
    interrupt(monkeypatch, 70, *words)
    with pytest.raises(UsageError, match="already holds another run"):
        rltrain.train(f"resume={snapshots(run)[1]}", "run_dir=fork")
    shutil.rmtree(snapshots(run)[0])
    assert rltrain.train(*words).summary["steps"] == 120
    assert not same_tensors(run, "fork")


@pytest.mark.parametrize("words", [["resume=run"], [*WORDS, "run_dir=run"]])
def test_a_larger_budget_extends_and_no_schedule_jumps_back(run, words):
    rltrain.train(*words, "trainer.total_steps=240")
    assert [beta for step, beta in events(run)["train/beta"] if step >= 120] == [1] * 6
    assert same_tensors(run, rltrain.train(*WORDS, "trainer.total_steps=240", "trainer.schedule_steps=120").run_dir)


def test_harmless_overrides_apply_and_are_recorded(run):
    words = "agent.lr=0.25", "agent.lr_schedule=constant", "trainer.log_every=10", "device=auto"
    rltrain.train("resume=run", "trainer.total_steps=140", *words)
    assert events(run)["train/lr"][-2:] == [(130, 0.25), (140, 0.25)]
    assert yaml.safe_load((run / "config.yaml").read_text())["agent"]["lr"] == 0.25
    assert "agent.lr: 0.001 -> 0.25" in (run / "train.log").read_text()


@pytest.mark.parametrize(("source", "saved"), [("run", "run/snapshots/step-000000120"), ("run/best", "run/best")])
def test_init_from_takes_the_weights_only(run, source, saved):
    result = rltrain.train(*WORDS, f"init_from={source}", "seed=5", "trainer.total_steps=10")
    new, old = tensors(result.run_dir), rltrain.load_policy(saved)._actor.policy.played.state_dict()
    for name, tensor in old.items():
        assert torch.equal(new[f"policy.net.{name}"], tensor)
        assert torch.equal(new[f"target.network.{name}"], tensor)
    assert not new["optimizer.rule.square"].any()
    assert result.summary["steps"] == 10


@pytest.mark.parametrize("source", ["run", "run/best"])
@pytest.mark.parametrize(("before", "after"), [("0.1", "0.1"), ("0.1", "null"), ("null", "0.1")])
def test_init_from_takes_the_weights_that_were_played_with(before, after, source):
    words = *tiny("rainbow"), HELD_NOISE, "trainer.eval_every=0"
    old = tensors(rltrain.train(*words, f"agent.average_rate={before}", "run_dir=run").run_dir)
    start = f"init_from={source}", "seed=5", "trainer.total_steps=10"
    new = tensors(rltrain.train(*words, f"agent.average_rate={after}", *start).run_dir)
    played = old[f"policy.{'net' if before == 'null' else 'average.network'}.output.weight"]
    copies = [torch.equal(tensor, played) for name, tensor in new.items() if name.endswith("output.weight")]
    assert copies == [True] * (2 if after == "null" else 3)
    assert len(new["held_noise._extra_state"]) == 1


def test_without_its_buffer_a_resume_warns_refills_and_keeps_the_rate(capsys):
    rltrain.train(*WORDS, "run_dir=run", "trainer.snapshot_buffer=false")
    assert not list(snapshots("run")[-1].glob("buffer*"))
    rltrain.train("resume=run", "trainer.total_steps=192")
    assert "no buffer" in capsys.readouterr().out
    assert events("run")["train/updates"][-4:] == [(120, 24), (144, 24), (168, 30), (192, 36)]


def test_a_directory_with_other_files_is_not_overwritten():
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("precious")
    with pytest.raises(UsageError, match="would overwrite"):
        rltrain.train(*WORDS, "run_dir=mine")
    assert contents("mine") == {Path("mine/config.yaml"): b"precious"}


@pytest.mark.parametrize("fixture", sorted((ROOT / "tests/fixtures/format-1").iterdir()), ids=lambda path: path.name)
def test_a_stored_snapshot_of_format_1_resumes(fixture):
    """Never regenerate these: they stand for what users have on disk."""
    manifest = json.loads((fixture / "manifest.json").read_text())
    assert manifest["format"] == 1
    result = rltrain.train(f"resume={fixture}", f"trainer.total_steps={manifest['counters']['steps'] + 40}")
    before = table(fixture, "episodes.csv")
    assert table(result.run_dir, "episodes.csv")[: len(before)] == before
    assert result.summary["steps"] == manifest["counters"]["steps"] + 40
    assert result.summary["updates"] > manifest["counters"]["updates"]
    assert "WARNING" not in (result.run_dir / "train.log").read_text()
    env = rltrain.load_env(fixture)
    assert env.action_space.contains(rltrain.load_policy(fixture, best=True).act(env.reset(seed=0)[0]))


def test_a_changed_task_starts_best_anew_and_keeps_the_old():
    rltrain.train(*tiny(env="tests.tasks:Paid-v0"), "env.kwargs.pay=1", "run_dir=run")
    words = "resume=run", "env.kwargs.pay=0.5", "trainer.total_steps=200", "trainer.stop_at_return=10"
    found = rltrain.train(*words, trust_code=True).summary
    assert (found["steps"], found["best_return_mean"]) == (200, 7.5)
    assert found["changes"] == [{"step": 120, "settings": ["env.kwargs.pay: 1 -> 0.5"]}]
    for folder, pay, score in [("run/best", 0.5, 7.5), ("run/best-until-step-120", 1, 15)]:
        assert config_of(folder)["env"]["kwargs"]["pay"] == pay
        assert json.loads(Path(folder, "manifest.json").read_text())["return_mean"] == score


def test_a_callback_that_cannot_load_its_state(monkeypatch):
    rltrain.train(*tiny(), "trainer.callbacks=[{_target_:tests.tasks.Witness}]", "run_dir=run")
    monkeypatch.setattr("tests.tasks.Witness.load_state_dict", lambda self, state: state["new"])
    with pytest.raises(rltrain.UsageError, match=r"Witness could not load its saved state \(.*has no key 'new'"):
        rltrain.train("resume=run", "trainer.total_steps=200", trust_code=True)


def test_a_fork_that_fails_at_once_names_the_snapshot_that_it_came_from(monkeypatch):
    rltrain.train(*tiny(), "run_dir=run")
    monkeypatch.setattr("rltrain.agents.DQN.update", lambda *_: 1 / 0)
    with pytest.raises(rltrain.TrainingError, match=r"last good snapshot is .*/run/snapshots/step-000000120"):
        rltrain.train("resume=run", "run_dir=fork", "trainer.total_steps=200")
