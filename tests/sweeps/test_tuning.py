import csv
from pathlib import Path

import pytest
import yaml

import rltrain
from rltrain.cli import main
from rltrain.sweeps.launching import Launcher
from rltrain.sweeps.process import Exit
from tests.helpers import config_of, jobs_in_this_process, same_tensors, summary, tiny, write

pytest.importorskip("optuna")

STUDY = ["-m", *tiny(env="tests.tasks:Paid-v0", steps=40), "hydra/sweeper=optuna", "run_dir=study"]
STUDY += ["hydra.sweeper.confirm_seeds=1", "agent.lr=tag(log,interval(1e-4,1e-2))"]


def trials():
    with Path("study/results.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_study_through_a_launcher_and_its_winner_file():
    words = "hydra.sweeper.n_trials=2", "hydra.sweeper.seeds=1", "hydra.sweeper.prune_after=0", "hydra/launcher=joblib"
    assert main([*STUDY, *words, "env.kwargs.pay=interval(0.1,0.9)"]) == 0
    best = yaml.safe_load(Path("study/best.yaml").read_text())
    assert float(trials()[0]["score"]) == pytest.approx(15 * best["env"]["kwargs"]["pay"])
    assert float(trials()[0]["score"]) > float(trials()[1]["score"])
    assert main(["--config-dir", "study", "--config-name", "best", "seed=1000", "run_dir=again"]) == 0
    assert same_tensors("again", next(Path("study").glob("winner-*/seed=1000")))


def test_pruning_divergence_and_resuming(monkeypatch, capsys):
    """Jobs run in this process, to be quick. A pay of 9 makes the env return NaN."""
    launched = []

    def run_here(self, jobs):
        launched.extend(jobs)
        if len(launched) > 12 and not Path("stopped").exists():
            Path("stopped").touch()
            raise rltrain.Interrupted(2)
        return [Exit(main(job.command), "diverged") for job in jobs]

    monkeypatch.setattr(Launcher, "run", run_here)
    words = "hydra.sweeper.n_trials=10", "seed=4,5", "hydra.sweeper.prune_after=1", "env.kwargs.pay=0.1,0.5,0.8,9"
    assert main([*STUDY, *words]) == 130
    assert main(["resume=study", "trust_code=true"]) == 0
    rows = trials()
    assert sorted(int(row["trial"]) for row in rows) == list(range(10))
    assert len({row["setting"] for row in rows}) == 10
    assert {row["state"] for row in rows} == {"complete", "pruned", "fail"}
    for row in rows:
        assert (row["state"] == "fail") == row["setting"].endswith("pay=9")
        if row["state"] != "fail":
            steps = [summary(f"study/trial-{int(row['trial']):03d}/seed={seed}")["steps"] for seed in (4, 5)]
            assert steps == [40 if row["state"] == "complete" else 10] * 2
    assert rows[0]["setting"].endswith("pay=0.8")
    assert "On fresh seeds: 12.0" in capsys.readouterr().out
    assert main([*STUDY, *words, "agent.gamma=0.5"]) == 2


def test_a_trial_in_flight_keeps_its_preset_and_its_budget(monkeypatch):
    def run_here(self, jobs):
        if Path("study/trial-000").exists() and not Path("stopped").exists():
            Path("stopped").touch()
            raise rltrain.Interrupted(2)
        return [Exit(main([*self._composer.flags(), *job.command])) for job in jobs]

    monkeypatch.setattr(Launcher, "run", run_here)
    words = [word for word in STUDY if not word.startswith(("preset=", "trainer.total_steps="))]
    words += ["--config-dir=conf", "preset=dqn/mine", "hydra.sweeper.n_trials=1", "hydra.sweeper.seeds=1"]
    write("conf/preset/dqn/mine.yaml", "{agent: {gamma: 0.5}, trainer: {total_steps: 40}}")
    assert main(words) == 130
    assert summary("study/trial-000/seed=1")["steps"] == 10
    write("conf/preset/dqn/mine.yaml", "{agent: {gamma: 0.6}, trainer: {total_steps: 16}}")
    assert main(words) == 0
    assert summary("study/trial-000/seed=1")["steps"] == 40
    assert config_of("study/trial-000/seed=1")["agent"]["gamma"] == 0.5
    winner = Path("study/best.yaml").read_text()
    write("conf/preset/dqn/mine.yaml", "{agent: {gamma: 0.7}, trainer: {total_steps: 20}}")
    assert main(words) == 0
    assert Path("study/best.yaml").read_text() == winner


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("agent.gamma=interval(0.9,1.5)", "agent.gamma=1.5 must be"),
        ("agent.tau=tag(log,interval(0.0,1.0))", "not a range that can be searched"),
        ("hydra.sweeper.n_trials=0", "greater than or equal to 1"),
        ("trainer.eval_episodes=0", "scored by their evaluations"),
    ],
)
def test_a_bad_study_is_refused_before_it_starts(word, message, capsys):
    assert main([*STUDY, word]) == 2
    assert message in capsys.readouterr().err
    assert not Path("study").exists()


def test_a_study_can_minimize_a_metric(monkeypatch):
    jobs_in_this_process(monkeypatch)
    words = "env=tests.shops:Shop", "trainer.objective=-stock.price", "env.kwargs.price=interval(1.0,9.0)"
    settings = "hydra.sweeper.n_trials=3", "hydra.sweeper.seeds=1", "hydra.sweeper.prune_after=0"
    assert main([*STUDY, *words, *settings]) == 0
    scores = [float(row["score"]) for row in trials()]
    assert scores[0] < scores[1] < scores[2]
    assert yaml.safe_load(Path("study/best.yaml").read_text())["env"]["kwargs"]["price"] == pytest.approx(scores[0])
