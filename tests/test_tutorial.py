"""The tutorial's commands and its notebook, as they are written but for a shorter training."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rltrain
from rltrain.choosing import field
from rltrain.cli import main
from tests.helpers import ROOT, jobs_in_this_process, snapshots, summary

nbformat = pytest.importorskip("nbformat")
nbclient = pytest.importorskip("nbclient")
pytest.importorskip("onnxruntime")

SESSION = r"^\$ rltrain (.*)\n((?:(?!\$ |```).*\n)*)"
IN_THE_KERNEL = """
import os, signal
from tests.helpers import shop
from tests.shops import Shop

class Local(Shop):
    def step(self, action):
        return super().step(action)

class Button(rltrain.Callback):
    def on_step(self, run):
        if run.steps == 30:
            os.kill(os.getpid(), signal.SIGINT)

words = [*(word for word in shop() if "env=" not in word), "env.subprocess=true", "trainer.eval_envs=1", "run_dir=cut"]
try:
    rltrain.train(*words, "trainer.eval_every=0", env=Local, callbacks=[Button()])
except KeyboardInterrupt:
    print("The kernel goes on.")
"""


@pytest.fixture(autouse=True)
def _examples(monkeypatch):
    shutil.copytree(ROOT / "docs/examples", ".", dirs_exist_ok=True)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("inventory", "battery"):
        sys.modules.pop(name, None)


def shape(line):
    """Without its numbers, which depend on the length of the training and on the CPU."""
    return " ".join(re.sub(r"[+-]?\d[\d,.e+-]*|─+", "#", line).split())


def test_the_commands_print_what_the_page_shows(monkeypatch, capsys):
    jobs_in_this_process(monkeypatch)
    monkeypatch.setattr(field, "LEAST_STEPS", 1000)
    monkeypatch.setattr(field, "ROLLOUT", 128)
    page = (ROOT / "docs/tutorial.md").read_text()
    settings = Path("inventory.yaml").read_text()
    assert settings in page
    Path("inventory.yaml").write_text(settings.replace("300_000", "1000") + "  eval_episodes: 2\n")
    sessions = re.findall(SESSION, page, re.MULTILINE)
    assert len(sessions) == 8
    for line, shown in sessions:
        assert main(shlex.split(line)) == 0
        printed = set(map(shape, capsys.readouterr().out.replace(f"{Path.cwd()}/", "").splitlines()))
        assert set(map(shape, shown.splitlines())) - {"...", ""} - printed == set()
    assert Path("inventory.onnx").stat().st_size


def test_from_a_spreadsheet_to_c(capsys):
    page = (ROOT / "docs/shipping-tutorial.md").read_text()
    settings = Path("battery.yaml").read_text()
    assert settings in page
    shorter = "  total_steps: 800\n  eval_episodes: 2\ndata.clone_updates: 500\n"
    Path("battery.yaml").write_text(settings.replace("0.015", "0.5") + shorter)  # Even so short a run meets that.
    Path("year_2.yaml").write_text("".join(Path("year_2.yaml").read_text().splitlines(keepends=True)[:4]))
    statuses = []
    for line, shown in re.findall(SESSION, page, re.MULTILINE):
        statuses.append(main(shlex.split(line + " --episodes 2" * line.startswith("explain"))))
        printed = "".join(capsys.readouterr()).replace(f"{Path.cwd()}/", "")
        printed = set(map(shape, printed.replace("BREAKS", "meets").splitlines()))
        assert set(map(shape, shown.replace("BREAKS", "meets").splitlines())) - {"...", ""} - printed == set()
    assert statuses == [2, 0, 0, 0, 0]
    assert "Action: power" in Path("explain.html").read_text()
    assert len(Path("weeks.csv").read_text().splitlines()) == 1 + 3 * 168

    for compiler in ("gcc", "clang"):
        subprocess.run(re.search(r"^gcc .*", page, re.MULTILINE)[0].replace("gcc", compiler).split(), check=True)
        with subprocess.Popen("./play_battery", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:

            def in_c(observation, env):
                print(*observation.tolist(), *env.action_bounds(), file=program.stdin, flush=True)
                return [float(program.stdout.readline())]

            found = rltrain.evaluate("runs/battery", episodes=3, baseline=in_c)
        assert found["baselines"]["in_c"]["return_mean"] == pytest.approx(found["return_mean"], abs=0.01)


def test_the_notebook_in_a_real_kernel(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("IPYTHONDIR", str(Path("ipython").absolute()))
    notebook = nbformat.read("tutorial.ipynb", 4)
    for cell in notebook.cells:
        cell.source = cell.source.replace("300_000", "200").replace("(1, 2, 3)", "(1, 2)")
    notebook.cells.append(nbformat.v4.new_code_cell(IN_THE_KERNEL))
    nbclient.NotebookClient(notebook, timeout=600).execute()
    outputs = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    _, training, comparing, _, using, interrupted = ("".join(out.get("text", "") for out in own) for own in outputs)
    progress, plot = [output.data for output in outputs[1] if "data" in output]
    assert '<progress value="1.0000">' in progress["text/html"]
    assert "image/png" in plot
    assert ("left_over" in training, "The agent met" in training, "\x1b" in training) == (True, True, False)
    assert "Demand 300: success" in comparing
    assert "256 of 256" in using
    assert "The kernel goes on." in interrupted
    assert (summary("cut")["status"], snapshots("cut")[-1].name) == ("interrupted", "step-000000030")
