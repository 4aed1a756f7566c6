"""Traces, backtests, and baselines that are runs or oracles."""

import csv
import json
from pathlib import Path

import pytest

import rltrain
from rltrain import UsageError
from rltrain.cli import main
from tests.helpers import tiny

WORDS = tiny("dqn", "tests.plants:Heater", 60)


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_a_trace_has_the_steps_that_were_scored():
    rltrain.train(*WORDS, "env.frame_stack=2", "run_dir=run")
    found = rltrain.evaluate("run", episodes=13, trace="steps.csv")
    assert found == rltrain.evaluate("run", episodes=13)
    rows = rows_of("steps.csv")
    assert list(rows[0]) == [
        *("episode", "step", "inside", "noise", "action", "reward", "terminated", "truncated"),
        *("used", "info.reward", "note", "fans[0]", "fans[1]", "room.door"),
    ]
    assert [sum(float(row["reward"]) for row in rows if row["episode"] == str(n)) for n in range(13)] == found[
        "returns"
    ]
    assert all(float(row["reward"]) == ((row["action"] == "heat") == (float(row["inside"]) < 20)) for row in rows)
    assert [row["terminated"] for row in rows[:4]] == ["False", "False", "False", "True"]
    assert rows[0]["note"] == "'=1+1"


def test_a_backtest_plays_the_listed_episodes(capsys):
    rltrain.train(*WORDS, "run_dir=run")
    listed = [{"inside": 11 + number} for number in range(15)]
    Path("days.json").write_text(json.dumps(listed))
    capsys.readouterr()
    words = "--episodes", "days.json", "--against", "tests.plants:always", "--trace", "steps.csv", "--json"
    assert main(["evaluate", "run", *words]) == 0
    assert json.loads(capsys.readouterr().out)["baselines"]["tests.plants:always"]["return_mean"] == 4 * 9 / 15
    assert [float(row["inside"]) for row in rows_of("steps.csv")[::4]] == list(range(11, 26))
    with pytest.raises(UsageError, match="list of options"):
        rltrain.evaluate("run", episodes=[3])


def test_a_function_can_ask_for_the_env():
    oracles = "tests.plants:oracle", "tests.plants:keyword_oracle"
    result = rltrain.train(*WORDS, f"trainer.baselines=[{','.join(oracles)}]")
    assert [result.summary["baselines"][name]["return_mean"] for name in oracles] == [4, 4]


def test_a_run_is_a_baseline_with_its_own_memory():
    rltrain.train(*tiny("ppo_lstm", "tests.plants:Heater", 60), "env.history=2", "run_dir=old")
    result = rltrain.train(*WORDS, "env.frame_stack=2", "trainer.baselines=[old]", "run_dir=new")
    assert "old" in result.summary["baselines"]
    against = rltrain.evaluate("new", baseline=Path("old"))["baselines"]["old"]
    assert against["return_mean"] == rltrain.evaluate("old")["return_mean"]


def test_a_run_that_would_not_play_as_it_was_trained_is_refused():
    for name in ("Bonus", "Flipped"):
        rltrain.train(*WORDS, f"env.wrappers=[{{_target_:tests.plants.{name}}}]", f"run_dir={name}")
    rltrain.train(*WORDS, "run_dir=plain")
    rltrain.train(*tiny(), "run_dir=cartpole")
    unpaid = rltrain.evaluate("plain", baseline="Bonus")["baselines"]["Bonus"]["return_mean"]
    assert unpaid == pytest.approx(rltrain.evaluate("Bonus")["return_mean"] - 4)
    for other, message in ("Flipped", "wrappers of observations or actions"), ("cartpole", "are not those that"):
        with pytest.raises(UsageError, match=message):
            rltrain.evaluate("plain", baseline=other)
