"""The docs' examples, run as they are written."""

import re
import shlex
import shutil

import pytest

from rltrain.config.compose import Composer
from tests.helpers import ROOT, command, compose, events, summary

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_worked_example():
    shutil.copytree(ROOT / "docs/examples", ".", dirs_exist_ok=True)
    lines = [shlex.split(line) for line in blocks("your-own-problem.md", "sh")[0].splitlines()]
    assert lines[0] == ["cd", "docs/examples"]
    for _, *words in lines[1:]:
        done = command(*words)
        assert done.returncode == 0, done.stderr
    assert (summary("runs/corridor")["reason"], summary("runs/corridor")["return_mean"]) == (
        "a callback",
        pytest.approx(0.85),
    )
    assert "train/largest_error" in events("runs/corridor")
    assert "mean 0.8" in done.stdout


def test_the_buffer_example():
    names = {}
    exec(blocks("buffers.md", "python")[0], names)
    assert names["batch"].data["observation"]["image"].shape == (32, 4, 8, 8)
    assert len(names["again"]) == len(names["buffer"]) == 200


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_training_commands_compose(page):
    text = page.read_text()
    assert [link for link in re.findall(r"\]\(([^)#]+)", text) if not (page.parent / link).exists()] == []
    for line in re.findall(r"^(?:rltrain|scripts/run) (agent=.*)", text.replace("\\\n", ""), re.MULTILINE):
        words = shlex.split(line, comments=True)
        if not any(word.startswith("-") or "my_module" in word for word in words):
            assert compose(*words)["choices"]["agent"] in Composer().options("agent")
