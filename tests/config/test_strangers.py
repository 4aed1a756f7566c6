"""Run and sweep directories that someone has tampered with can neither run code nor write outside themselves."""

import contextlib
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

import rltrain
from rltrain.cli import main
from rltrain.config import trees
from rltrain.sweeps import launching
from tests.helpers import tiny, write

WORDS = [*tiny(steps=30), "trainer.eval_episodes=1"]
FORGERY = "x\n2030-01-01 INFO forged\x1b[2J\x9b\r"
MARK = "import pathlib; pathlib.Path({place!r}).write_text('code ran')\n"
RUN_FILES = ["train.log", "tensorboard", "EVENTS", "snapshots", "best", ".lock", "episodes.csv", "summary.json"]
RUN_FILES += [
    "config.yaml",
    "updates.csv",
    ".partial-config.yaml",
    ".replaced-train.log",
    ".replaced-tensorboard",
    ".partial-best",
]
RUN_FILES += [
    "snapshots/.partial-step-000000040",
    "snapshots/step-000000040",
    "tensorboard/events.out.tfevents.0.rltrain",
]
SWEEP_FILES = ["seed=2", "results.csv", ".partial-results.csv", ".partial-sweep.json", ".lock"]
VALUES = [
    ("env.id", "planted:Env"),
    ("env.id", "MinAtar/Breakout-v1"),
    ("env.id", FORGERY),
    ("env.kwargs", {FORGERY: FORGERY}),
    ("env.kwargs", {"render_mode": FORGERY}),
    ("env.kwargs", {"a": {"_target_": "planted.f"}}),
    ("agent.head._target_", "planted.Head"),
    ("trainer.callbacks", [{"_target_": "planted.Callback"}]),
    ("trainer.baselines", ["planted:f"]),
    ("trainer.trackers", ["wandb"]),
    ("eval_env.id", "planted:Env"),
    ("agent.lr", "${oc.env:HOME}"),
    ("trust_code", True),
    ("run_dir", "OUTSIDE"),
    ("resume", "OUTSIDE"),
    ("init_from", "OUTSIDE"),
    ("preset", FORGERY),
    ("choices.agent", FORGERY),
    ("command", ["trust_code=true", "--config-name=HERE/planted"]),
]
STORED_WORDS = ["trust_code=true", "++trust_code=True", "trust_code=true,false", "env=planted:Env", "+run_dir=OUTSIDE"]
STORED_WORDS += ["env=UP/planted", "agent=UP/planted", "preset=UP/planted", "agent.head=UP/planted", "+UP@x=planted"]
STORED_WORDS += ["+env@trainer=UP/planted", "env='UP/planted'", "env=[UP/planted]", "hydra.sweep.dir=OUTSIDE"]
STORED_WORDS += ["hydra/launcher=submitit_local", "hydra.searchpath=[HERE]", "--config-dir=HERE", "seed=OUTSIDE"]
STORED_WORDS += ["trainer.baselines=[planted:f]", "eval_env.id=planted:Env", "env={id:'planted:Env'}"]
STORED_WORDS += ["trainer={baselines:[planted:f]}", "trainer.trackers=[mlflow]"]

links = st.tuples(st.sampled_from(["link", "dangling", "hard"]), st.sampled_from(RUN_FILES))
values = st.tuples(st.just("value"), st.sampled_from(VALUES))
of_sweep = st.one_of(
    st.tuples(st.just("word"), st.sampled_from(STORED_WORDS)),
    st.tuples(st.just("field"), st.sampled_from([("config_name", "UP/planted"), ("config_dir", "HERE")])),
    st.tuples(st.sampled_from(["sweep link", "sweep dangling"]), st.sampled_from(SWEEP_FILES)),
)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A sweep of two jobs, of which the first has been run."""
    sweep = tmp_path_factory.mktemp("original")
    rltrain.train(*WORDS, "seed=1", f"run_dir={sweep}/seed=1")
    stored = {"format": 1, "words": [*WORDS, "seed=1,2"], "config_dir": None, "config_name": "config"}
    (sweep / "sweep.json").write_text(json.dumps(stored))
    return sweep


def plant(folder, outside):
    code = MARK.format(place=str(outside / "mark"))
    for name in ("planted", "random", "minatar/__init__", "hydra_plugins/planted", "joblib"):
        write(folder / f"{name}.py", code)
    write(folder / "planted.yaml", "# @package _global_\ntrainer: {callbacks: [{_target_: planted.Callback}]}")


def tamper(sweep, outside, kind, what):
    run = sweep / "seed=1"
    places = {"OUTSIDE": str(outside), "HERE": str(sweep), "UP": "../" * 20 + str(sweep).lstrip("/")}
    what = json.loads(re.sub("|".join(places), lambda match: places[match[0]], json.dumps(what)))
    if kind in ("word", "field"):
        stored = json.loads((sweep / "sweep.json").read_text())
        stored |= {"words": [*stored["words"], what]} if kind == "word" else {what[0]: what[1]}
        (sweep / "sweep.json").write_text(json.dumps(stored))
    elif kind == "value":
        for path in run.rglob("config.yaml"):
            if path.resolve() == path and path.stat().st_nlink == 1:
                trees.put(config := yaml.safe_load(path.read_text()), *what)
                path.write_text(yaml.safe_dump(config))
                if (manifest := path.with_name("manifest.json")).exists():
                    content = json.loads(manifest.read_text())
                    content["files"]["config.yaml"] = hashlib.sha256(path.read_bytes()).hexdigest()
                    manifest.write_text(json.dumps(content))
    else:
        path = (sweep if kind.startswith("sweep") else run) / what
        path = next(run.glob("tensorboard/*"), path) if what == "EVENTS" else path
        if path.parent.resolve() != path.parent or path.is_symlink():
            return
        target = Path(tempfile.mkdtemp(dir=outside), "target")
        path.rename(target) if path.exists() else shutil.copytree(run / "tensorboard", target, symlinks=True)
        if "dangling" in kind:
            target = target.with_name("new")
        path.hardlink_to(target) if kind == "hard" and target.is_file() else path.symlink_to(target)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def run_here(self, jobs):
    return [launching.Exit(main(job.command)) for job in jobs]


@settings(max_examples=150)
@given(st.lists(st.one_of(links, values, of_sweep), min_size=1, max_size=2, unique_by=lambda change: change[0]))
@example([("word", "trust_code=true"), ("value", ("trainer.callbacks", [{"_target_": "planted.Callback"}]))])
@example([("hard", "train.log")])
@example([("hard", "EVENTS")])
def test_no_alteration_runs_code_or_writes_outside(original, changes):
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        sweep = shutil.copytree(original, Path(scratch, "sweep").resolve())
        (outside := sweep.with_name("outside")).mkdir()
        plant(sweep, outside)
        for change in sorted(changes, key=lambda change: change[0] != "value"):
            with contextlib.suppress(FileNotFoundError):  # The other change has taken the file away.
                tamper(sweep, outside, *change)
        before = contents(outside)
        patch.chdir(sweep)
        patch.setattr(sys, "path", list(sys.path))
        patch.setattr(launching.Launcher, "run", run_here)
        commands = [["evaluate", "seed=1", "--episodes=1"], ["resume=seed=1", "trainer.total_steps=40"]]
        if any(kind not in ("link", "dangling", "hard") for kind, _ in changes):
            commands.insert(0, ["resume=.", "trainer.total_steps=35"])
        with contextlib.redirect_stdout(output := io.StringIO()), contextlib.redirect_stderr(output):
            assert {main(words) for words in commands} <= {0, 1, 2}
        assert contents(outside) == before
        assert sorted(path.name for path in sweep.parent.iterdir()) == ["outside", "sweep"]
        assert not re.search(r"(?m)[\x1b\x9b\r]|^2030", output.getvalue())
        for log in sweep.glob("*/train.log"):
            assert not (log.is_file() and re.search(rb"(?m)[\x1b\r]|^2030", log.read_bytes()))


@pytest.mark.parametrize("start", [[Path(sys.executable).with_name("rltrain")], [sys.executable, "-m", "rltrain"]])
def test_workers_import_nothing_from_the_working_directory(start, tmp_path):
    run_dir = rltrain.train(*WORDS, "env.subprocess=true", "trainer.eval_episodes=0").run_dir
    plant(run_dir, tmp_path)
    words = ["evaluate", ".", "--episodes=1"] if len(start) == 1 else ["-m", *WORDS, "hydra/launcher=joblib"]
    done = subprocess.run([*start, *words], cwd=run_dir, capture_output=True, text=True, env=os.environ)
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "mark").exists()
