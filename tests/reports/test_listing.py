import json
import sys
from pathlib import Path

import rltrain
from rltrain.cli import main
from rltrain.reports.tables import print_table
from tests.helpers import command, shop


def test_list(capsys):
    words = [*shop(steps=8), "trainer.objective=-stock.price"]
    for name, extra in {
        "a": "seed=1",
        "b": "env.kwargs.price=2 trainer.log_every=5",
        "c": "agent=c51",
        "d": "",
    }.items():
        rltrain.train(*words, *extra.split(), f"run_dir=runs/{name}")
    Path("runs/d/summary.json").write_text("{")
    capsys.readouterr()
    assert main(["list", "--json"]) == 0
    output = capsys.readouterr()
    rows = json.loads(output.out)
    assert [(row["status"], row["agent"], row["score"], row["differs"], row["run_dir"][-6:]) for row in rows] == [
        ("finished", "dqn", 1, "seed=1", "runs/a"),
        ("finished", "dqn", 2, "seed=0 env.kwargs.price=2", "runs/b"),
        ("finished", "c51", 1, "", "runs/c"),
        ("damaged", "dqn", None, "seed=0", "runs/d"),
    ]
    assert "runs/d is damaged" in output.err
    assert main(["list", "runs/b"]) == 0
    assert capsys.readouterr().out.split()[-7:] == [
        "finished",
        "tests.shops:Shop",
        "dqn",
        "8",
        "2",
        "-stock.price",
        "runs/b",
    ]


def test_it_imports_no_torch_even_for_runs_of_two_releases(monkeypatch):
    rltrain.train(*shop(steps=8))
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = command("list", "runs", str(Path(__file__).parents[1] / "fixtures/format-1-runs/sweep"))
    assert done.stdout.count("tests.shops:Shop") == 1
    assert "seed=2" in done.stdout
    assert "| torch" not in done.stderr.replace("  ", "")


def test_no_runs(capsys):
    assert (main(["list"]), main(["list", "--json"]), main(["list", "nowhere"])) == (0, 0, 2)
    assert capsys.readouterr().out.endswith("rltrain list DIR\n[]\n")


def test_a_table_fits_the_terminal_and_cuts_no_number(monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "60")
    numbers = {f"mean_of_{i}": -123456.5 - i for i in range(9)}
    print_table([{"rank": 1, "setting": "agent.lr=0.1 " * 9, "empty": None, **numbers}], key="rank")
    output = capsys.readouterr().out
    assert max(map(len, output.splitlines())) <= 60
    assert all(str(number) in output for number in numbers.values())
    assert (output.count("agent.lr=0.1"), output.count("rank"), output.count("empty")) == (9, 3, 0)
