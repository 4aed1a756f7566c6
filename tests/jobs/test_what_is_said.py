"""What a run and its records say of themselves."""

import json
from importlib import metadata

import pytest

import rltrain
from rltrain.cli import main
from rltrain.runs.directory import RunDirectory
from tests.helpers import config_of, same_tensors, snapshots, summary, tiny, values, write


@pytest.mark.parametrize("agent", ["dqn", "ppo"])
def test_a_run_that_is_made_longer_goes_on_learning(agent):
    rltrain.train(*tiny(agent, steps=112), "agent.lr_schedule=linear", "run_dir=run")
    longer = rltrain.train(f"resume={snapshots('run')[-1]}", "trainer.total_steps=224", "run_dir=longer").run_dir
    rates = [rate for step, rate in values(longer, "updates.csv")["lr"] if step > 112]
    assert max(rates) > 0.2 * config_of("run")["agent"]["lr"]
    assert not same_tensors("run", longer)


def test_a_resume_tells_of_another_version_of_a_library(monkeypatch, capsys):
    rltrain.train(*tiny(steps=30), "run_dir=run")
    rltrain.train("resume=run", "trainer.total_steps=31")
    assert "may differ" not in capsys.readouterr().out
    real = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "9.9" if name == "gymnasium" else real(name))
    rltrain.train("resume=run", "trainer.total_steps=32")
    assert f"gymnasium was {real('gymnasium')} and is now 9.9" in capsys.readouterr().out


def test_a_killed_run_is_not_listed_as_running(capsys):
    directory = RunDirectory(rltrain.train(*tiny(steps=8)).run_dir)
    directory.write_summary(summary(directory.path) | {"status": "running"})

    def status():
        capsys.readouterr()
        assert main(["list", "--json"]) == 0
        return json.loads(capsys.readouterr().out)[0]["status"]

    assert status() == "killed"
    with RunDirectory.claim(directory.path):
        assert status() == "running"


def test_an_experiments_env_id_is_its_choice_of_env():
    write("mine.yaml", "agent: dqn\nenv: {id: Acrobot-v1}\ntrainer: {total_steps: 1, eval_episodes: 0}")
    assert config_of(rltrain.train("mine.yaml").run_dir)["choices"]["env"] == "Acrobot-v1"


def test_the_panel_shows_the_widths_of_the_actor_too(capsys):
    rltrain.train(*tiny("sac", steps=1), "agent.actor_hidden=[5]")
    assert "hidden [5] in the actor and [8, 8] in the critic" in capsys.readouterr().out
