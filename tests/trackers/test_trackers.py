"""The real clients contact their makers by default, so they run only in a network namespace with no route out."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

import rltrain
from rltrain.trackers import relay
from tests.helpers import events, shop, snapshots

CUT_OFF = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}

# A job of a sweep, which then loses its last snapshot, as to a kill, and so repeats some steps as it goes on.
SCRIPT = """
import pathlib, shutil, sys, rltrain
pathlib.Path("sweep").mkdir()
pathlib.Path("sweep/sweep.json").touch()
run_dir = rltrain.train(*sys.argv[1:], "run_dir=sweep/job").run_dir
shutil.rmtree(max(run_dir.glob("snapshots/*")))
rltrain.train(f"resume={run_dir}", "trainer.total_steps=160", "agent.lr=0.5")
"""


class Diary:
    def __init__(self, fault=None):
        self.fault = fault

    def start(self, run):
        self.path = run.folder / "diary"
        if self.fault == "exit":
            os._exit(3)
        return "id"

    def log(self, points):
        if self.fault == "raise":
            raise ConnectionError("no server")
        with self.path.open("a") as file:
            file.writelines(json.dumps(point) + "\n" for point in points)

    def finish(self, summary):
        time.sleep(600 * (self.fault == "stall"))


def diary(fault="null"):
    return f"trainer.trackers=[{{_target_:tests.trackers.test_trackers.Diary,fault:{fault}}}]"


def run_cut_off(folder, script, trackers):
    pytest.importorskip("sqlalchemy")
    if not shutil.which("unshare") or subprocess.run([*CUT_OFF, "true"], capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    variables = {key: os.environ[key] for key in ("PATH", "PYTHONPATH")} | QUIET | {"HOME": str(folder)}
    line = [*CUT_OFF, sys.executable, "-c", script, *shop(), f"trainer.trackers=[{trackers}]"]
    done = subprocess.run(line, cwd=folder, env=variables, capture_output=True, text=True)
    assert (done.returncode, "The tracker" in done.stdout) == (0, False), done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    run_cut_off(folder := tmp_path_factory.mktemp("tracked"), SCRIPT, "mlflow,wandb")
    return folder


def check_mlflow(folder, expected):
    with closing(sqlite3.connect(folder / "mlflow.db")) as store:
        runs = store.execute(
            "select runs.name, experiments.name, status from runs join experiments using (experiment_id)"
        )
        assert runs.fetchall() == [("job", "sweep", "FINISHED")]
        for tag, points in expected.items():
            assert (
                store.execute("select step, value from metrics where key = ? order by step", [tag]).fetchall() == points
            )
        params, tags = (dict(store.execute(f"select key, value from {name}")) for name in ("params", "tags"))
    assert (params["agent.batch_size"], tags["changed.agent.lr"], tags["summary.steps"]) == ("8", "0.5", "160")


def check_wandb(folder, expected):
    from wandb.proto.wandb_internal_pb2 import Record

    records = [Record.FromString(data) for path in sorted(folder.rglob("*.wandb")) for data in read_log(path)]
    runs = [record.run for record in records if record.HasField("run")]
    assert len({(run.run_id, run.run_group, run.display_name) for run in runs}) == 1
    assert (runs[0].run_group, runs[0].display_name) == ("sweep", "job")

    def pairs(items):
        return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}

    rows = [pairs(record.history.item) for record in records]
    for tag, points in expected.items():
        assert [(row["env_step"], row[tag]) for row in rows if tag in row] == points
    assert [row["agent"]["lr"] for record in records if "agent" in (row := pairs(record.config.update))][-1] == 0.5
    assert any(pairs(record.summary.update).get("steps") == 160 for record in records)
    assert any(record.metric.step_metric == "env_step" for record in records)


def read_log(path):
    """The records of a file in LevelDB's log format, after a header of 7 bytes."""
    data, place, record = path.read_bytes(), 7, b""
    while place + 7 <= len(data):
        if -place % 32768 in range(1, 7):
            place += -place % 32768
            continue
        length, kind = int.from_bytes(data[place + 4 : place + 6], "little"), data[place + 6]
        record += data[place + 7 : place + 7 + length]
        place += 7 + length
        if kind in (1, 4):
            yield record
            record = b""


def test_the_real_clients_get_each_step_once_in_one_run(tracked):
    logged = events(tracked / "sweep/job")
    expected = {tag: logged[tag] for tag in ("episode/length", "episode/metrics/stock.price")}
    assert [step for step, _ in expected["episode/length"]] == list(range(4, 161, 4))
    check_mlflow(tracked, expected)
    check_wandb(tracked, expected)


@pytest.mark.parametrize(("fault", "notice"), [("raise", "no server"), ("exit", "status 3"), ("stall", "not answered")])
def test_a_tracker_that_fails_costs_one_notice_and_later_catches_up(fault, notice, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(relay, "PATIENCE_SECONDS", 3.0 if fault == "stall" else 60.0)
        result = rltrain.train(*shop(), diary(fault))
    output = capsys.readouterr().out
    assert (result.summary["status"], output.count("The tracker Diary"), notice in output) == ("finished", 1, True)
    if fault == "raise":
        shutil.rmtree(snapshots(result.run_dir)[-1])
        rltrain.train(f"resume={result.run_dir}", diary(), "trainer.total_steps=140")
        points = map(json.loads, Path(result.run_dir, "trackers/diary").read_text().splitlines())
        assert [step for name, step, _ in points if name == "episode/return"] == list(range(4, 141, 4))


SERVED = """
import json, os, subprocess, sys, time, urllib.request, rltrain
from mlflow import MlflowClient

def wait():
    for _ in range(600):
        try:
            return urllib.request.urlopen("http://127.0.0.1:5000/health")
        except OSError:
            time.sleep(0.2)

line = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri=sqlite:///served.db", "--workers=1"]
os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
with subprocess.Popen(line, start_new_session=True) as server:
    try:
        wait()
        os.environ["MLFLOW_TRACKING_URI"] = "http://127.0.0.1:5000"
        client = MlflowClient()
        client.delete_experiment(client.create_experiment("rltrain"))
        rltrain.train(*sys.argv[1:], "run_dir=" + "long" * 63)
        os.environ["MLFLOW_EXPERIMENT_ID"] = client.create_experiment("chosen")
        rltrain.train(*sys.argv[1:], "run_dir=second")
        found = {}
        for experiment in client.search_experiments():
            for run in client.search_runs([experiment.experiment_id]):
                steps = [point.step for point in client.get_metric_history(run.info.run_id, "episode/length")]
                found[experiment.name] = [run.info.status, sorted(steps)]
        print(json.dumps(found))
    finally:
        os.killpg(server.pid, 9)
"""

TOGETHER = """
import os, subprocess, sys, rltrain
jobs = [subprocess.Popen([sys.executable, "-m", "rltrain", *sys.argv[1:], f"run_dir=job{n}"]) for n in range(2)]
assert [job.wait() for job in jobs] == [0, 0]
os.mkdir("elsewhere")
os.chdir("elsewhere")
rltrain.train("resume=../job0", "trainer.total_steps=160", trust_code=True)
"""


def test_a_real_mlflow_server(tmp_path):
    pytest.importorskip("flask")
    output = run_cut_off(tmp_path, SERVED, "mlflow")
    whole = ["FINISHED", list(range(4, 121, 4))]
    assert json.loads(output.splitlines()[-1]) == {"rltrain 2": whole, "chosen": whole}


def test_jobs_share_a_new_database_and_a_resume_finds_it_from_anywhere(tmp_path):
    run_cut_off(tmp_path, TOGETHER, "mlflow")
    assert [path.parent for path in tmp_path.rglob("mlflow.db")] == [tmp_path]
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as store:
        steps = store.execute("select value from tags where key = 'summary.steps' order by value").fetchall()
    assert steps == [("120",), ("160",)]
