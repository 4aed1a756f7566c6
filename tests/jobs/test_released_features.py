"""Runs that commit 1000285 stopped midway, one for each feature that adds to a snapshot. Never regenerate these.

`NAME.json` beside each run has its command, and what that commit made of the run: `stopped` as it lies there, and
`finished` after a resume. Training on gives the same losses and values only if the buffer, the optimizers, the
statistics and the generators all came back. Floats are compared within rounding, since another CPU wrote them.
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rltrain

FIXTURES = Path(__file__).parents[1] / "fixtures/format-1-runs"
NAMES = sorted(path.stem for path in FIXTURES.glob("*.json"))
# Its rewards go on under today's scaling, and so otherwise than they would have. runs/test_upgrade.py covers that.
UNCHANGED = [name for name in NAMES if name != "ppo-normalized"]
TABLES = ("episodes", "evaluations", "updates", "episode_metrics", "evaluation_metrics")
SUMMARY = ("status", "steps", "updates", "episodes", "return_mean", "best_score", "metrics", "training_metrics")


def policy_of(run_dir, record):
    """What the last and the best policy do on the recorded observations, and what they score if there is an env."""
    found, seen = {}, [(observation, record["mask"]) for observation in record["observations"]]
    for which, best in {"last": False, "best": True}.items():
        policy = rltrain.load_policy(run_dir, best=best, trust_code=True)
        found[which] = {"actions": [numbers(policy.act(*one)) for one in seen]}
        if "agent=bc" not in record["command"]:  # It has no values.
            found[which]["values"] = [numbers(policy.values(*one)) for one in seen]
        if any(word.startswith("env=") for word in record["command"]):
            scores = rltrain.evaluate(run_dir, episodes=3, best=best, trust_code=True)
            found[which]["returns"] = scores["returns"]
    return found


def numbers(value):
    return {key: numbers(part) for key, part in value.items()} if isinstance(value, dict) else np.ravel(value).tolist()


def history_of(run_dir):
    """The summary and the CSV files, without times. A file with a `name` column has a series for each name."""
    summary = json.loads(Path(run_dir, "summary.json").read_text())
    found = {"summary": {key: summary[key] for key in (*SUMMARY, "baselines") if key in summary}}
    for path in (Path(run_dir, f"{table}.csv") for table in TABLES):
        for row in csv.DictReader(path.read_text().splitlines() if path.exists() else []):
            series = found.setdefault(path.stem, {}).setdefault(row.pop("name", "rows"), [])
            series.append([float(value) for column, value in row.items() if column != "train_seconds"])
    return found


def assert_holds(actual, expected, place="the run"):
    """Later releases may add keys, but every recorded one must be there."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), place
        for key in expected:
            assert_holds(actual[key], expected[key], f"{place}/{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), place
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_holds(*pair, f"{place}/{index}")
    else:
        assert actual == (pytest.approx(expected, rel=1e-3, abs=1e-4) if isinstance(expected, float) else expected), (
            place
        )


def released(name):
    """A copy of the run in the working directory, its record, and the words that find its data set again."""
    record = json.loads((FIXTURES / f"{name}.json").read_text())
    shutil.copytree(FIXTURES / name, name)
    data = [word for word in record["command"] if word.startswith("data.path=")]
    if data:
        pytest.importorskip("minari")
        shutil.copytree(FIXTURES / "tank-logs", "tank-logs")
    return record, data


@pytest.mark.parametrize("name", NAMES)
def test_a_policy_acts_and_scores_as_it_did(name):
    record, _ = released(name)
    assert_holds(policy_of(name, record), record["stopped"]["policy"])


@pytest.mark.parametrize("name", UNCHANGED)
def test_a_run_ends_as_the_release_would_have_ended_it(name):
    record, data = released(name)
    rltrain.train(f"resume={name}", *data, trust_code=True)
    assert f"Resuming from step {record['stopped']['steps']}" in Path(name, "train.log").read_text()
    assert_holds(history_of(name), record["finished"]["history"])
    assert_holds(policy_of(name, record), record["finished"]["policy"])


@pytest.mark.parametrize("name", [name for name in UNCHANGED if not name.startswith("data-")])  # Their data has moved.
def test_a_repeated_command_goes_on_with_the_stored_run(name):
    record, _ = released(name)
    rltrain.train(*record["command"], f"run_dir={name}", trust_code=True)
    assert f"Resuming from step {record['stopped']['steps']}" in Path(name, "train.log").read_text()
    assert_holds(history_of(name), record["finished"]["history"])


@pytest.mark.parametrize("name", NAMES)
def test_a_run_that_was_resumed_once_can_be_trained_for_longer(name):
    _, data = released(name)
    first = rltrain.train(f"resume={name}", *data, trust_code=True).summary
    second = rltrain.train(f"resume={name}", "trainer.total_steps=160", trust_code=True).summary
    assert first["steps"] < 160 <= second["steps"]
    assert second["updates"] > first["updates"]


def test_the_comparison_notices_a_lost_buffer():
    record, _ = released("td3-twin")
    Path("td3-twin/snapshots/step-000000070/buffer.safetensors").unlink()
    rltrain.train("resume=td3-twin", "trainer.snapshot_buffer=false")
    with pytest.raises(AssertionError):
        assert_holds(policy_of("td3-twin", record), record["finished"]["policy"])
