"""One file that says what a command line would."""

import csv
from pathlib import Path

import pytest
import yaml

from rltrain.cli import main
from tests.helpers import config_of, jobs_in_this_process, write

PLAIN = """\
agent: ppo
env: tests.shops:Shop
seed: 3
agent.lr: 1e-3
env.kwargs: {price: 2}
trainer:
  total_steps: 1e2
  baselines: [random, tests.shops:always]
"""
NESTED = """\
agent: {name: ppo, lr: 0.001}
env: {name: "tests.shops:Shop", kwargs: {price: 2}}
seed: 3
trainer: {total_steps: 100, baselines: [random, "tests.shops:always"]}
"""
HYDRAS = """\
# @package _global_
defaults:
  - override /agent: ppo
  - override /env: tests.shops:Shop
seed: 3
agent: {lr: 0.001}
env: {kwargs: {price: 2}}
trainer: {total_steps: 100, baselines: [random, "tests.shops:always"]}
"""
WORDS = "agent=ppo env=tests.shops:Shop seed=3 agent.lr=1e-3 env.kwargs.price=2 trainer.total_steps=100"
WORDS += " trainer.baselines=[random,tests.shops:always]"


def shown(capsys, words):
    assert main([*words.split(), "--cfg", "job"]) == 0, capsys.readouterr().err
    config = yaml.safe_load(capsys.readouterr().out)
    config["choices"].pop("experiment", None)
    return config


@pytest.mark.parametrize("text", [PLAIN, NESTED, HYDRAS])
@pytest.mark.parametrize("words", ["conf/experiment/mine.yaml", "--config-dir conf +experiment=mine"])
def test_a_file_gives_the_config_of_its_words_and_yields_to_the_command(text, words, capsys):
    write("conf/experiment/mine.yaml", text)
    assert shown(capsys, words) == shown(capsys, WORDS)
    assert shown(capsys, f"seed=4 {words} agent=dqn") == shown(capsys, f"{WORDS} seed=4 agent=dqn")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_may_be_named_as_the_config_and_saved_on_windows(encoding, capsys):
    write("mine.yaml", PLAIN.replace("\n", "\r\n").encode(encoding))
    assert shown(capsys, "--config-dir . --config-name mine") == shown(capsys, WORDS)


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("agent: ppo", "agent: pop", 1, "Did you mean ppo"),
        ("Shop", "Shp", 2, "Did you mean Shop"),
        ("seed: 3", "seed: -3", 3, "must be"),
        ("seed: 3", "seed: [1, 2]", 3, "Add -m"),
        ("seed: 3", "sead: 3", 3, "Did you mean seed"),
        ("agent.lr", "agent: 1\nx", 4, "duplicate key"),
        ("price", "prize", 5, "unexpected keyword"),
        ("total_steps", "total_step", 7, "Did you mean trainer.total_steps"),
        ("1e2", "many", 7, "whole number"),
        ("  baselines", "\tbaselines", 8, "a tab"),
    ],
)
def test_mistakes_give_the_file_and_line(old, new, line, message, capsys):
    write("mine.yaml", PLAIN.replace(old, new))
    assert main(["mine.yaml"]) == 2
    error = capsys.readouterr().err
    assert f"mine.yaml, line {line}: " in error
    assert message in error
    assert not Path("runs").exists()


def test_other_mistakes(capsys):
    write("conf/experiment/mine.yaml", HYDRAS.replace("lr:", "lrr:"))
    write("empty.yaml", "# Nothing yet.")
    for words, message in [
        ("--config-dir conf +experiment=mine", "mine.yaml, line 6: "),
        ("+experiment=mine", "Add --config-dir"),
        ("nowhere.yaml", "Cannot read"),
        ("empty.yaml", "holds no settings"),
        ("conf/experiment/mine.yaml seed=-1 agent.lrr=1", "Error: There is no setting agent.lrr"),
    ]:
        assert main(words.split()) == 2
        assert message in capsys.readouterr().err


def test_a_sweep_from_a_file_is_ranked_by_its_objective(monkeypatch):
    jobs_in_this_process(monkeypatch)
    text = PLAIN.replace("seed: 3", "seed: [1, 2]\nrun_dir: sweep").replace("{price: 2}", "\n  price: 3,1,2")
    write("mine.yaml", text.replace("1e2", "8") + "  objective: -stock.price\n  eval_episodes: 1\n")
    assert main(["-m", "mine.yaml", "seed=5"]) == 0
    with Path("sweep/results.csv").open() as file:
        rows = [(row["rank"], row["seeds"], row["score"], row["metrics.stock.price"]) for row in csv.DictReader(file)]
    assert rows == [("1", "1", "1.0", "1.0"), ("2", "1", "2.0", "2.0"), ("3", "1", "3.0", "3.0")]
    assert config_of("sweep/env.kwargs.price=3")["seed"] == 5
    Path("mine.yaml").unlink()
    assert main(["resume=sweep"]) == 0
