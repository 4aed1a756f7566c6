"""The tutorial's commands and its notebook, as they are written but for a shorter training."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from rltrain.choosing import field
from rltrain.cli import main
from tests.helpers import ROOT, jobs_in_this_process, snapshots, summary

nbformat = pytest.importorskip("nbformat")
nbclient = pytest.importorskip("nbclient")
pytest.importorskip("onnxruntime")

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
    sys.modules.pop("inventory", None)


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
    sessions = re.findall(r"^\$ rltrain (.*)\n((?:(?!\$ |```).*\n)*)", page, re.MULTILINE)
    assert len(sessions) == 8
    for line, shown in sessions:
        assert main(shlex.split(line)) == 0
        printed = set(map(shape, capsys.readouterr().out.replace(f"{Path.cwd()}/", "").splitlines()))
        assert set(map(shape, shown.splitlines())) - {"...", ""} - printed == set()
    assert Path("inventory.onnx").stat().st_size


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
