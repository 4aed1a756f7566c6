"""Directories that commit 3e3924d wrote. Never regenerate these: they stand for what users have on disk."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from torch.testing import assert_close

import rltrain
from rltrain.cli import main
from rltrain.reports.grouping import group_runs
from rltrain.reports.reading import read_runs
from rltrain.sweeps.launching import Launcher
from rltrain.sweeps.process import Exit
from tests.helpers import ROOT, config_of, summary, table, tensors, write

SMALL = ["env=CartPole-v1", "device=cpu", "compile=false", "network.hidden=[4]", "env.max_episode_steps=10"]
SMALL += ["agent.batch_size=4", "buffer.capacity=40", "trainer.warmup_steps=12", "trainer.update_every=4"]
SMALL += ["trainer.eval_every=20", "trainer.eval_episodes=1", "trainer.keep_snapshots=1", "trainer.total_steps=60"]
COMMANDS = {  # Each was stopped at step 34.
    "averaged": "agent=rainbow agent.head.atoms=5 env.num_envs=2 agent.average_rate=0.1 agent.noise_hold=7",
    "recurrent": "agent=drqn network.memory_size=2 agent.sequence_length=3 agent.burn_in=1 buffer=prioritized",
}
LATER_PRESET = "{agent: {gamma: 0.5}, trainer: {total_steps: 30_000}}"


def released(name):
    return shutil.copytree(ROOT / "tests/fixtures/format-1-runs" / name, Path(name).absolute())


def assert_ends_as_if_undisturbed(run_dir):
    """Within rounding, since the release wrote it on another CPU."""
    assert main([f"--config-dir={run_dir}", "run_dir=undisturbed"]) == 0
    weights = [{n: x for n, x in tensors(run).items() if n.startswith("policy.")} for run in (run_dir, "undisturbed")]
    assert_close(*weights, rtol=1e-4, atol=1e-5)
    assert table(run_dir, "episodes.csv") == table("undisturbed", "episodes.csv")
    assert "did not repeat" not in Path(run_dir, "train.log").read_text()


@pytest.fixture
def jobs_run_here(monkeypatch):
    def run_here(self, jobs):
        return [Exit(main([*self._composer.flags(), *job.command])) for job in jobs]

    monkeypatch.setattr(Launcher, "run", run_here)


@pytest.mark.parametrize("how", ["resume", "repeat"])
@pytest.mark.parametrize("name", COMMANDS)
def test_a_run_goes_on(name, how):
    run_dir = released(name)
    write("conf/preset/rainbow/CartPole-v1.yaml", LATER_PRESET)
    write("conf/preset/drqn/CartPole-v1.yaml", LATER_PRESET)
    words = [f"resume={name}"] if how == "resume" else [*COMMANDS[name].split(), *SMALL, f"run_dir={name}"]
    assert rltrain.train(*words, config_dir="conf").summary["steps"] == 60
    assert "Resuming from step 34" in (run_dir / "train.log").read_text()
    assert_ends_as_if_undisturbed(run_dir)


@pytest.mark.parametrize("path", [*COMMANDS, "sweep/seed=2", "study/trial-000/seed=1"])
def test_a_policy_is_evaluated(path, capsys):
    released(path)
    for best in ([], ["--best"]):
        assert main(["evaluate", path, "--episodes=3", "--json", *best]) == 0
        assert [7 < value <= 10 for value in json.loads(capsys.readouterr().out)["returns"]] == [True] * 3


@pytest.mark.usefixtures("jobs_run_here")
@pytest.mark.parametrize("how", ["resume", "repeat"])
def test_a_sweep_with_a_finished_a_stopped_and_an_unstarted_job_goes_on(how, capsys):
    words = json.loads((released("sweep") / "sweep.json").read_text())["words"]
    write("conf/preset/dqn/CartPole-v1.yaml", LATER_PRESET)
    assert main(["resume=sweep"] if how == "resume" else ["-m", "--config-dir=conf", *words, "run_dir=sweep"]) == 0
    assert "3 jobs, 1 of them already finished" in capsys.readouterr().out
    assert [summary(f"sweep/seed={seed}")["steps"] for seed in (1, 2, 3)] == [60] * 3
    assert_ends_as_if_undisturbed(Path("sweep/seed=2").absolute())
    (groups,) = group_runs(read_runs([Path("sweep")])[0], None, ())[0].values()
    assert [len(group.runs) for group in groups] == ([3] if how == "resume" else [2, 1])


@pytest.mark.usefixtures("jobs_run_here")
@pytest.mark.parametrize("how", ["resume", "repeat"])
def test_a_study_with_a_trial_in_flight_goes_on(how):
    pytest.importorskip("optuna")
    words = json.loads((released("study") / "sweep.json").read_text())["words"]
    before = config_of("study/trial-001/seed=1")
    write("conf/preset/dqn/CartPole-v1.yaml", LATER_PRESET)
    assert main(["resume=study"] if how == "resume" else ["-m", "--config-dir=conf", *words, "run_dir=study"]) == 0
    with Path("study/results.csv").open() as file:
        assert sorted((row["trial"], row["state"]) for row in csv.DictReader(file)) == [(n, "complete") for n in "012"]
    after = config_of("study/trial-001/seed=1")
    assert after["agent"].items() >= before["agent"].items()
    assert (before["trainer"]["total_steps"], after["trainer"]["total_steps"]) == (12_500, 50_000)
    assert_ends_as_if_undisturbed(Path("study/trial-001/seed=1").absolute())


def test_the_report_groups_a_run_from_before_a_setting_with_later_ones():
    for seed in (1, 2):
        rltrain.train("agent=dqn", *SMALL, f"seed={seed}", f"run_dir=runs/{seed}")
    path = Path("runs/1/config.yaml")
    path.write_text(older := path.read_text().replace("  noise_hold: 0\n", ""))
    assert "noise_hold" not in older
    (groups,) = group_runs(read_runs([Path("runs")])[0], None, ())[0].values()
    assert [len(group.runs) for group in groups] == [2]
