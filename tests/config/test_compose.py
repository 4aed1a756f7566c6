import re
from pathlib import Path

import gymnasium as gym
import pytest

from rltrain import UsageError
from rltrain.config import trees, yaml_files
from rltrain.config.compose import Composer
from rltrain.config.sources import family
from tests.helpers import AGENTS, ROOT, compose, kind_of, make_trainer, write

LANDER = ("agent=rainbow", "env=LunarLander-v3")
FAMILIES = {"atari": "ALE/Pong-v5", "minatar": "MinAtar/Breakout-v1"}


@pytest.mark.parametrize(
    "preset", [name for name in Composer().presets() if not re.search("^(auto|frugal)/|/general$", name)]
)
def test_each_preset_applies_by_itself_and_survives_swaps(preset):
    agent, env = preset.split("/")
    words = f"agent={agent}", f"env={FAMILIES.get(env, env)}"
    config = compose(*words)
    assert config["preset"] == preset
    assert family(config["env"]["id"]) or config["env"]["id"] in gym.registry
    assert config["agent"] != compose(*words, "preset=none")["agent"]
    swaps = ["agent.optimizer=sgd", "network=mlp"]
    swaps += ["buffer=uniform", "agent.head=quantile"] if "head" in config["agent"] else []
    assert compose(*words, *swaps)["trainer"] == config["trainer"]


@pytest.mark.parametrize("agent", AGENTS)
def test_each_agent_builds_with_its_defaults(agent):
    env = "CartPole-v1" if kind_of(agent) in ("DQN", "PQN", "MMD") else "Pendulum-v1"
    with make_trainer(f"agent={agent}", f"env={env}", "preset=none") as trainer:
        assert trainer.learner.agent.on_policy == trainer.learner.buffer.on_policy


@pytest.mark.parametrize("env", ["LunarLander", "LunarLanderContinuous"])
def test_a_retired_lander_runs_as_its_successor(env):
    agent = "agent=rainbow" if env == "LunarLander" else "agent=sac"
    assert compose(agent, f"env={env}-v2") == compose(agent, f"env={env}-v3")
    assert compose(agent, f"env.id={env}-v2")["preset"].endswith(f"{env}-v3")


def test_the_command_line_wins_over_the_preset():
    tuned = compose(*LANDER)
    config = compose(*LANDER, "agent.gamma=0.5", "agent.epsilon=0.2", "buffer=uniform")
    assert (config["agent"]["gamma"], config["agent"]["epsilon"]) == (0.5, 0.2)
    assert config["buffer"].keys() == {"_target_", "capacity"}
    assert config["agent"]["head"] == tuned["agent"]["head"]


def test_a_chosen_file_wins_over_the_preset_even_with_a_default_value():
    write("conf/network/mine.yaml", "defaults: [auto, _self_]\nlayer_norm: false\n")
    assert compose(*LANDER)["network"]["layer_norm"]
    assert not compose(*LANDER, "network=mine", config_dir=Path("conf"))["network"]["layer_norm"]
    assert compose("agent=rainbow", "env=ALE/Pong-v5", "network=impala")["network"]["hidden"] == [256]


def test_a_users_preset_applies_and_a_typo_in_it_is_caught():
    write("conf/preset/c51/Acrobot-v1.yaml", "choices: {agent/optimizer: sgd}\nagent: {optimizer: {momentum: 0.5}}")
    words = "agent=c51", "env=Acrobot-v1"
    assert compose(*words, config_dir=Path("conf"))["agent"]["optimizer"]["momentum"] == 0.5
    write("conf/preset/c51/Acrobot-v1.yaml", "agent: {gama: 0.5}")
    with pytest.raises(UsageError, match=r"sets agent\.gama.*Did you mean agent\.gamma"):
        compose(*words, config_dir=Path("conf"))


@pytest.mark.parametrize(("name", "problem"), [("dqn/general", "leads back to itself"), ("dqn/nope", "is no preset")])
def test_a_preset_that_extends_a_bad_one(name, problem):
    write("conf/preset/dqn/general.yaml", f"extends: {name}")
    with pytest.raises(UsageError, match=problem):
        compose("agent=dqn", "env=Acrobot-v1", config_dir=Path("conf"))


@pytest.mark.parametrize("text", ["1e6", "1_000_000", "1000000.0"])
def test_whole_numbers(text):
    write("conf/trainer/mine.yaml", f"defaults: [default, _self_]\ntotal_steps: {text}\n")
    for word in (f"trainer.total_steps={text}", "trainer=mine"):
        assert repr(compose(word, config_dir=Path("conf"))["trainer"]["total_steps"]) == "1000000"


CLEAN = "# @package _global_\n# Réglages\ndefaults: [dqn, _self_]\nagent:\n  lr: 1e-4\nenv:\n  kwargs: {name: café}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("marker", "newline"), [("", "\n"), ("", "\r\n"), ("---\n", "\r\n")])
def test_yaml_as_people_save_it(encoding, marker, newline):
    write("conf/agent/mine.yaml", (marker + CLEAN).replace("\n", newline).encode(encoding))
    config = compose("agent=mine", config_dir=Path("conf"))
    assert (config["agent"]["lr"], config["env"]["kwargs"]) == (1e-4, {"name": "café"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["°C", "±", "€", "ÉÈ", "½"])
def test_a_very_short_file_is_not_misread(encoding, text):
    assert yaml_files.decode(f"a: {text}".encode(encoding), Path()) == f"a: {text}"


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb:\n\tc: 2\n", "mine.yaml, line 3: column 1 has a tab"),
        ("a: 1\na: 2\n", "mine.yaml, line 2: .*duplicate key"),
        (b"a: \x81\xe9\n", "not text in an encoding"),
        ("- a\n", "mine.yaml, line 1: a config file must hold"),
        ("a: 1\nb: \x00\n", "mine.yaml, line 2: a character"),
        (BOMB, r"line \d+: .* at most 20,000 values"),
        ("a: &a [*a]", "at most 20,000 values"),
        ("a: " + "[" * 5000, "at most 32 levels"),
        ("#" * 1_000_001, "larger than 1,000,000 bytes"),
        ("total_steps: 5\n", "trainer has no _target_"),
        ("defaults: [default, _self_]\ntotal_step: 5\n", "Did you mean trainer.total_steps"),
        ("defaults: [default, _self_]\ntotal_steps: ${nope}\n", "trainer.total_steps: .*nope"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_bad_yaml(content, message):
    write("conf/trainer/mine.yaml", content)
    with pytest.raises(UsageError, match=message):
        compose("trainer=mine", config_dir=Path("conf"))


def test_the_docs_name_every_setting():
    docs = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    composer = Composer()
    choices = [f"{g}={o}" for g in ("agent", "agent/head", "agent/optimizer", "buffer") for o in composer.options(g)]
    names = {
        key.rpartition(".")[2]
        for word in [*choices, "env=ALE/Pong-v5"]
        if word not in ("agent=auto", "agent=frugal")
        for key, _ in trees.leaves(compose("agent=dqn", word, "preset=none"))
        if not key.startswith("choices")
    }
    assert {name for name in names if not re.search(rf"[`.]{name}[`=]", docs)} == set()
