"""The user's own runs need no permission, for as long as they are what the user started."""

import shutil
import sys
from pathlib import Path

import pytest

import rltrain
from rltrain import UsageError
from rltrain.cli import main
from tests.helpers import shop, write

CODE = "from tests.shops import Shop as Mine, always as rule\n"


@pytest.fixture
def run_dir(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write("mine.py", CODE)
    run_dir = rltrain.train(*shop(steps=8), "env=mine:Mine", "trainer.baselines=[mine:rule]", "run_dir=run").run_dir
    del sys.modules["mine"]
    yield run_dir
    sys.modules.pop("mine", None)


def test_they_need_no_permission_even_as_their_config_changes(run_dir, capsys):
    rltrain.train(f"resume={run_dir}", "trainer.total_steps=12", "agent.lr=0.5")
    assert "trust" not in capsys.readouterr().out.replace(str(run_dir), "")
    for path in (run_dir, run_dir / "best", *run_dir.glob("snapshots/*")):
        assert main(["evaluate", str(path), "--episodes=1"]) == 0


def test_a_copy_asks(run_dir):
    shutil.copytree(run_dir, "copy")
    with pytest.raises(UsageError, match="trust_code=True"):
        rltrain.evaluate("copy")
    with pytest.raises(UsageError, match=r"of rltrain: mine:rule\. None"):
        rltrain.train("resume=copy", "env=mine:Mine", "trainer.total_steps=12")


def test_an_edited_config_asks(run_dir):
    path = run_dir / "config.yaml"
    path.write_text(path.read_text().replace("kwargs: {}", "kwargs: {price: 2}"))
    with pytest.raises(UsageError, match="trust_code=true"):
        rltrain.train(f"resume={run_dir}", "trainer.total_steps=12")


def test_a_module_from_another_place_asks(run_dir, monkeypatch):
    write(run_dir / "mine.py", "open('imported', 'w')")
    sys.path.remove(str(Path.cwd()))
    monkeypatch.chdir(run_dir)
    with pytest.raises(UsageError, match="trust_code=True"):
        rltrain.evaluate(".")
    assert not Path("imported").exists()


def test_with_nowhere_to_remember_it_asks(monkeypatch, capsys):
    write("file", "")
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("file").absolute()))
    run_dir = rltrain.train(*shop(steps=8)).run_dir
    assert "--trust-code" in capsys.readouterr().out
    with pytest.raises(UsageError, match="trust_code=True"):
        rltrain.evaluate(run_dir)
