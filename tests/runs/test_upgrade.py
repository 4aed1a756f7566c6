"""Older stored forms become today's, which is then read strictly."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import rltrain
from rltrain import TrainingError, UsageError
from rltrain.archives import Archive, read_state
from rltrain.cli import main
from rltrain.runs import upgrade
from rltrain.runs.snapshots import Snapshot
from tests.helpers import ROOT, compose, config_of, jobs_in_this_process, snapshots, summary, table, tiny

FIXTURES = ROOT / "tests/fixtures/format-1-runs"
# The keys under these are data, such as names of metrics or files, or else belong to NumPy's or Python's generators.
OPEN_MAPS = r"metrics|events|versions|diagnosis|baselines|recent\.\d|rng|(generators|shared)\.\w+"


def rewrite(snapshot, name, text):
    """With its checksum, so that only the reader can notice."""
    (snapshot / name).write_text(text)
    manifest = json.loads((snapshot / "manifest.json").read_text())
    manifest["files"][name] = hashlib.sha256(text.encode()).hexdigest()
    (snapshot / "manifest.json").write_text(json.dumps(manifest))


def records(node, path=""):
    """Each dict in it, with its path. Of a list, only the first item."""
    if isinstance(node, dict) and not re.search(rf"({OPEN_MAPS})$", path):
        if not any(key.startswith("$") for key in node):
            yield path, node
            for key, child in node.items():
                yield from records(child, f"{path}.{key}")
    elif isinstance(node, list) and node:
        yield from records(node[0], f"{path}.0")


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("rainbow", "state.json"),
        ("rainbow", "buffer.json"),
        ("rainbow", "spaces.json"),
        ("ppo", "buffer.json"),
    ],
)
def test_any_misspelt_key_of_a_snapshot_is_an_error(words, name):
    (whole,) = snapshots(rltrain.train(*tiny(words, steps=30)).run_dir)
    assert json.loads((whole / "manifest.json").read_text())["format"] == 2
    document = json.loads((whole / name).read_text())
    copy = shutil.copytree(whole, Path("copy"))
    unnoticed = []
    tried = 0
    for path, record in list(records(document.get("state", document))):
        for key in list(record):
            record[f"{key}x"] = record.pop(key)
            rewrite(copy, name, json.dumps(document))
            record[key] = record.pop(f"{key}x")
            tried += 1
            try:
                rltrain.train("resume=copy", "trainer.total_steps=31")
                unnoticed.append(f"{path}.{key}")
            except (UsageError, TrainingError) as error:
                assert key in str(error) or path.endswith("counters")
    assert tried >= 3
    assert unnoticed == []


def test_so_is_one_of_its_config_or_of_its_tensors():
    (snapshot,) = snapshots(rltrain.train(*tiny(steps=30)).run_dir)
    text = (snapshot / "config.yaml").read_text()
    rewrite(shutil.copytree(snapshot, Path("config")), "config.yaml", text.replace("forgetting:", "forgeting:"))
    with pytest.raises(UsageError, match=r"no setting agent\.forgeting"):
        rltrain.train("resume=config")
    tensors = safetensors.numpy.load_file(snapshot / "agent.safetensors")
    tensors["optimizer.rule.means"] = tensors.pop("optimizer.rule.mean")
    copy = shutil.copytree(snapshot, Path("tensors"))
    (copy / "agent.safetensors").write_bytes(data := safetensors.numpy.save(tensors))
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["files"]["agent.safetensors"] = hashlib.sha256(data).hexdigest()
    (copy / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(UsageError, match=r"optimizer\.rule\.means"):
        rltrain.train("resume=tensors")


@pytest.mark.parametrize("agent", ["rainbow", "sac", "td3", "ppo", "pqn"])
def test_a_config_of_today_needs_no_upgrade(agent):
    """Its order counts too, since a user's own runs are known by their configs."""
    config = compose(f"agent={agent}")
    assert repr(upgrade.config(config)) == repr(config)


def test_rewards_that_were_divided_by_their_spread_go_on_at_that_scale():
    run_dir = shutil.copytree(FIXTURES / "ppo-normalized", Path("run").absolute())
    (path,) = snapshots(run_dir)
    count, _, squares = safetensors.numpy.load_file(path / "agent.safetensors")[
        "reward_normalizer.moments._extra_state"
    ]
    std = np.sqrt(squares / count).item()
    snapshot = Snapshot(path)
    snapshot.check_resumable()
    assert snapshot.tensors()["return_scale._extra_state"].tolist() == pytest.approx([1 / std, 4 * std, 4 * std, 0, 0])
    old, new = read_state(Archive(path), "buffer")["columns"], snapshot.buffer()["columns"]
    ((before, after),) = [pair for pair in zip(old, new, strict=True) if not np.array_equal(*pair)]
    assert before.shape == (5, 2)
    assert after == pytest.approx(std * before)
    episodes = table(run_dir, "episodes.csv")
    assert rltrain.train("resume=run", trust_code=True).summary["steps"] == 120
    assert table(run_dir, "episodes.csv")[: len(episodes)] == episodes


@pytest.mark.parametrize(("name", "last"), [("sweep", "sweep/seed=3"), ("study", "study/trial-002/seed=1")])
def test_a_sweep_that_named_no_agent_and_got_dqn_keeps_it(name, last, monkeypatch):
    if name == "study":
        optuna = pytest.importorskip("optuna")
    jobs_in_this_process(monkeypatch)
    shutil.copytree(FIXTURES / name, name)
    content = json.loads(Path(name, "sweep.json").read_text())
    content["words"].remove("agent=dqn")
    Path(name, "sweep.json").write_text(json.dumps(content))
    if name == "study":
        study = optuna.load_study(study_name="rltrain", storage="sqlite:///study/study.db")
        study.set_user_attr("definition", study.user_attrs["definition"].replace('"agent=dqn", ', ""))
        assert "agent=dqn" not in study.user_attrs["definition"]
    assert main([f"resume={name}"]) == 0
    assert (config_of(last)["choices"]["agent"], summary(last)["status"]) == ("dqn", "finished")
