import base64
import csv
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import rltrain
from rltrain.cli import main
from rltrain.config import yaml_files
from tests.helpers import compose, shop, tiny

pytest.importorskip("matplotlib")


def fake_runs(name, scores, *words, status="finished"):
    for seed, score in enumerate(scores):
        folder = Path("runs", f"{name}{seed}")
        (folder / "snapshots").mkdir(parents=True)
        config = compose("agent=dqn", "preset=none", *words, f"seed={seed}", f"run_dir={folder}")
        (folder / "config.yaml").write_text(yaml_files.dump(config))
        (folder / "summary.json").write_text(json.dumps({"status": status}))
        rows = f"step,train_seconds,return_mean,return_std\n100,1,0,0\n200,2,{score},0\n"
        (folder / "evaluations.csv").write_text(rows + "300,3,9" * (status == "running"))


def report(*words):
    assert main(["report", "runs", "--csv", "table.csv", *words]) == 0
    with Path("table.csv").open() as file:
        return list(csv.DictReader(file))


def test_groups_labels_and_statistics(capsys):
    fake_runs("a", [10, 20, 30, 40, 1000], "agent.lr=0.1")
    fake_runs("b", [1, 2, 3, 4, 5], "agent.lr=0.2")
    fake_runs("c", [7, 9], "agent=rainbow", status="running")
    rows = report("--plots", "plots")
    assert [(row["setting"], row["runs"], row["unfinished"], row["iqm"], row["note"]) for row in rows] == [
        ("agent=dqn agent.lr=0.1", "5", "0", "30.0", ""),
        ("agent=rainbow", "2", "2", "8.0", "too few seeds"),
        ("agent=dqn agent.lr=0.2", "5", "0", "3.0", ""),
    ]
    output = capsys.readouterr().out
    assert (output.count("better"), output.count("too few seeds to tell")) == (1, 2)
    assert [path.read_bytes()[:4] for path in Path("plots").iterdir()] == [b"\x89PNG"] * 3
    page = Path("report.html").read_text()
    assert not re.search(r"https?:|<script|<link", page)
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    assert [ElementTree.fromstring(base64.b64decode(image)).tag[-3:] for image in images] == ["svg"] * 3


def test_raw_returns_of_different_envs_are_never_pooled():
    fake_runs("a", [500, 400], "agent=dqn")
    fake_runs("b", [100, 200], "agent=c51")
    fake_runs("c", [-3, -1], "agent=dqn", "env=Acrobot-v1")
    fake_runs("d", [-5, -5], "agent=c51", "env=Acrobot-v1")
    assert [(row["env"], float(row["mean"])) for row in report()] == [
        *(("Acrobot-v1", -2), ("Acrobot-v1", -5), ("CartPole-v1", 450), ("CartPole-v1", 150)),
        *(("All envs, normalized", (1 + 0.75 + 0.5 + 1) / 4), ("All envs, normalized", 0.25 / 4)),
    ]
    fake_runs("e", [9], "env.max_episode_steps=9")
    assert "CartPole-v1 env.max_episode_steps=9" in [row["env"] for row in report()]


def test_damaged_and_repeated_runs_are_named_and_skipped(capsys):
    fake_runs("a", [1, 2, 3, 4, 5])
    fake_runs("copy", [99])
    Path("runs/a1/config.yaml").write_text("a: [")
    Path("runs/a2/summary.json").unlink()
    Path("runs/a3/evaluations.csv").write_text("step,train_seconds,return_mean\n1,2,oops\n")
    assert [(row["runs"], row["mean"]) for row in report()] == [("2", "3.0")]
    for text in (capsys.readouterr().err, Path("report.html").read_text()):
        assert re.findall(r"Skipped \S+/(\w+):", text) == ["a1", "a2", "a3", "copy0"]


def test_names_stay_text():
    name = "=<img src=x onerror=alert(1)>$x^$[bold]"
    fake_runs("a", [1], f"env.id='{name}'")
    assert report()[0]["env"] == "'" + name
    assert "<img src=x" not in Path("report.html").read_text()
    assert "&lt;img src=x" in Path("report.html").read_text()


def test_real_runs():
    results = [rltrain.train(*tiny(), f"seed={seed}") for seed in (1, 2)]
    (row,) = report()
    assert float(row["mean"]) == pytest.approx(sum(result.summary["return_mean"] for result in results) / 2)


@pytest.mark.parametrize("words", [["."], ["nowhere"], [".", "--output", "no/where.html"], []])
def test_mistakes(words, capsys):
    assert main(["report", *words]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not list(Path().iterdir())


def test_keys_that_cannot_affect_learning_stay_out_of_labels_unless_compared():
    fake_runs("a", [1, 2], "agent.lr=0.1")
    fake_runs("b", [3, 4], "agent.lr=0.2", "trainer.snapshot_every=5", "compile=false", "trainer.trackers=[wandb]")
    assert [row["setting"] for row in report()] == ["agent=dqn agent.lr=0.2", "agent=dqn agent.lr=0.1"]
    assert report("--compare", "compile")[0]["setting"] == "agent=dqn compile=false agent.lr=0.2"


def test_metrics_objectives_baselines_and_comparing_across_kwargs(capsys):
    words = [*shop(), "trainer.objective=-stock.price", "trainer.baselines=[tests.shops:always]"]
    for price in (3, 1):
        rltrain.train(*words, f"env.kwargs.price={price}", f"run_dir=runs/at{price}")
    assert len({row["env"] for row in report()}) == 2
    capsys.readouterr()
    rows = report("--compare", "env.kwargs", "--plots", "plots")
    assert [(row["setting"], row["iqm"], row["metrics.stock.price"]) for row in rows] == [
        ("agent=dqn env.kwargs.price=1", "1.0", "1.0"),
        ("agent=dqn env.kwargs.price=3", "3.0", "3.0"),
    ]
    assert re.search(r"tests.shops:always, for 2\. +12 ", capsys.readouterr().out)
    page = Path("report.html").read_text()
    assert all(text in page for text in ("runs/at3", "is_success", "lower is better"))
    assert "iqm low" not in page
    kinds = {path.stem.rpartition("-")[2] for path in Path("plots").iterdir()}
    assert kinds == {"steps", "seconds", "scores", "metrics", "diagnostics"}
    assert report("--compare", "env.kwargs", "--objective", "stock.price")[0]["iqm"] == "3.0"
    for option in ("--objective=solt", "--compare=env.kwarg"):
        assert main(["report", "runs", option]) == 2
        assert "Did you mean" in capsys.readouterr().err


def scored(name, seed, score, rule=None, *words, scores=()):
    fake_runs(name, [0] * seed + [score], *words)
    for other in range(seed):
        shutil.rmtree(f"runs/{name}{other}")
    found = {"status": "finished", "return_mean": score}
    found["baselines"] = {} if rule is None else {"rule": {"return_mean": rule, "metrics": {}}}
    found["chosen"] = {"episodes_are": "reported", "episodes": len(scores), "scores": scores} if scores else None
    Path(f"runs/{name}{seed}/summary.json").write_text(json.dumps(found))


def test_runs_on_other_episodes_are_compared_by_their_lead_on_a_baseline(capsys):
    scored("easy", 0, 140, 137, "agent.lr=0.1")
    scored("hard", 1, 120, 111, "agent.lr=0.2")
    assert [(row["rank"], row["name"], row["compared_by"], row["mean"]) for row in report()] == [
        ("1", "hard1", "9.0", "120.0"),
        ("2", "easy0", "3.0", "140.0"),
    ]
    assert "its difference from rule" in capsys.readouterr().out


def test_or_on_the_episodes_that_they_share():
    scored("long", 0, 15, None, "agent.lr=0.1", scores=[1, 3, 28, 28])
    scored("short", 0, 5, None, "agent.lr=0.2", scores=[4, 6])
    assert [(row["name"], row["compared_by"]) for row in report()] == [("short0", "5.0"), ("long0", "2.0")]


def test_or_else_not_at_all(capsys):
    scored("a", 0, 1, None, "agent.lr=0.1")
    scored("b", 1, 2, None, "agent.lr=0.2")
    assert [row["rank"] for row in report()] == ["A", "B"]
    output = capsys.readouterr().out
    assert ("cannot be compared" in output, "chance of beating" in output) == (True, False)


def test_labels_have_what_was_typed_and_a_list_stays_narrow(capsys):
    common = "env=CartPole-v1", "trainer.total_steps=4", "trainer.eval_episodes=1", "compile=false"
    rltrain.train(*common, "agent=dqn", "run_dir=runs/tuned")
    rltrain.train(*common, "agent=dqn", "preset=none", "agent/head=quantile", "agent.lr=0.01", "run_dir=runs/plain")
    rltrain.train(*common, "agent=dqn", "agent.lr=0.02", "agent.gamma=0.9", "agent.n_step=2", "network.hidden=[8,8,8]")
    assert {row["name"]: row["setting"] for row in report()} == {
        "tuned": "agent=dqn",
        "plain": "agent=dqn preset=none agent/head=quantile",
        "": "agent=dqn network.hidden=[8, 8, 8] agent.lr=0.02 agent.gamma=0.9 agent.n_step=2",
    }
    capsys.readouterr()
    assert main(["list"]) == 0
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 120


def test_runs_with_no_env_are_ranked_by_their_loss():
    Path("log.csv").write_text("x,a,r\n" + "0,0,1\n1,1,1\n" * 40)
    words = "agent=bc", "data.path=log.csv", "data.columns={observation:x,action:a,reward:r}", "trainer.total_steps=20"
    for rate in (1e-6, 1e-2):
        rltrain.train(*words, f"agent.lr={rate}", "compile=false")
    assert [(row["env"], row["objective"], row["setting"]) for row in report()] == [
        ("log.csv, with no env", "'-held_out_loss", f"agent=bc agent.lr={rate}") for rate in ("0.01", "1.0e-06")
    ]
