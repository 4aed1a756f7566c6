"""The docs' examples, run as they are written, and the config reference against the configs."""

import re
import shlex
import shutil

import pytest

import rltrain
from rltrain.choosing import CHOOSERS
from rltrain.config.compose import Composer
from tests.helpers import AGENTS, OFFLINE, ROOT, blocks, command, compose, events, summary, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


def test_the_examples_of_logs():
    minari = pytest.importorskip("minari")
    write("logs.csv", blocks("data.md", "csv")[0])
    _, *words = shlex.split(blocks("data.md", "sh")[1])
    result = rltrain.train(*words, "trainer.total_steps=2")
    assert "2 episodes with a mean return of -2.9" in (result.run_dir / "train.log").read_text()
    exec(blocks("data.md", "python")[0], {})
    assert [episode.rewards.tolist() for episode in minari.MinariDataset("heater/data")] == [[-2.9, -1.2]]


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


def section(page, *headings):
    text = (ROOT / "docs" / page).read_text()
    return "".join(re.search(rf"^#+ {name}\n(.*?)(?=^#+ |\Z)", text, re.MULTILINE | re.DOTALL)[1] for name in headings)


def keys_in_tables(text):
    first_cells = re.findall(r"^\| (`[^|]*)\|(?!.*\n\| ---)", text, re.MULTILINE)
    return {key for cell in first_cells for key in re.findall(r"`(\w+)`", cell)}


def keys_in_configs(path, choices):
    found = set()
    for choice in choices:
        part = compose("agent=dqn", *choice.split(), "preset=none")
        for name in filter(None, path.split(".")):
            part = part[name]
        found |= set(part)
    return found - {"_target_"}


def options(group):
    return [f"{group}={name}" for name in Composer().options(group.replace(".", "/"))]


REFERENCE = [
    ("trainer", [""], "configuration.md", ["trainer"]),
    ("env", ["", "env=ALE/Pong-v5"], "configuration.md", ["env"]),
    ("env.atari", ["env=ALE/Pong-v5"], "your-own-problem.md", ["Atari and MinAtar"]),
    ("network", options("network"), "configuration.md", ["network"]),
    ("buffer", options("buffer"), "configuration.md", ["buffer"]),
    ("data", [""], "data.md", ["Keys"]),
    ("eval_env", [""], "measuring.md", ["Held-out evaluation"]),
    ("agent.epsilon", [""], "agents.md", ["Schedules"]),
]


@pytest.mark.parametrize(("path", "choices", "page", "headings"), REFERENCE, ids=[row[0] for row in REFERENCE])
def test_the_reference_lists_exactly_the_keys_of_each_group(path, choices, page, headings):
    assert keys_in_tables(section(page, *headings)) == keys_in_configs(path, choices)


def test_the_reference_lists_exactly_the_top_level_keys():
    groups = {"agent", "buffer", "env", "network", "trainer", "choices"}
    listed = keys_in_tables(section("configuration.md", "Top-level keys")) - {"_target_"}
    assert listed == keys_in_configs("", [""]) - groups


@pytest.mark.parametrize(
    ("heading", "agents"),
    [
        ("The DQN family", ["rainbow", "drqn"]),
        ("SAC and the DDPG family", ["sac", "td3", "d4pg"]),
        ("PPO", ["ppo"]),
        ("PQN", ["pqn"]),
        ("MMD", ["mmd"]),
        ("BC and IQL", OFFLINE),
    ],
)
def test_the_reference_lists_exactly_the_keys_of_each_family(heading, agents):
    keys = keys_in_configs("agent", [f"agent={agent}" for agent in agents]) - {"head", "optimizer"}
    assert keys_in_tables(section("agents.md", "Keys of every agent", heading)) == keys


@pytest.mark.parametrize(("group", "heading"), [("agent.head", "Value heads"), ("agent.optimizer", "Optimizers")])
def test_the_reference_names_each_head_and_optimizer_and_its_keys(group, heading):
    names = {choice.partition("=")[2] for choice in options(group)} | keys_in_configs(group, options(group))
    assert names <= set(re.findall(r"(\w+)`", section("agents.md", heading)))


def test_the_reference_lists_exactly_the_agents():
    assert keys_in_tables(section("agents.md", "All agents")) == {*AGENTS, *OFFLINE, *CHOOSERS, "table"}


def test_every_preset_has_a_row_in_the_score_table():
    rows = re.findall(r"^\| (\S+) \| (\w+) \|", section("benchmarks.md", "Scores", "Images"), re.MULTILINE)
    suites = {"ALE/*": "atari", "MinAtar/Breakout-v1": "minatar"}
    presets = {(path.stem, path.parent.name) for path in (ROOT / "conf/preset").glob("*/*.yaml")}
    presets = {(env, agent) for env, agent in presets if env != "general" and agent not in CHOOSERS}
    assert {(suites.get(env, env), agent) for env, agent in rows[1:] if agent != "auto"} == presets


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings_that_exist(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#([^)]+)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / name if name else page).read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
