"""What an earlier release stored goes on, though settings have been added and presets changed since."""

import shutil

import pytest
import torch
import yaml

import rltrain
from rltrain.config import saved
from rltrain.config.compose import Composer
from tests.helpers import ROOT, compose, summary, tensors

STORED = ROOT / "tests/fixtures/earlier-preset"  # A run of WORDS that was killed before its first snapshot.
WORDS = ["agent=d4pg", "env=LunarLanderContinuous-v3", "trainer.actors=0", "trainer.max_updates=3"]
WORDS += ["trainer.warmup_steps=20", "trainer.eval_episodes=0"]
OLD_SHAPES = ["network.hidden=[128,128]", "agent.head.atoms=51", "agent.normalize_observations=true"]


@pytest.fixture
def run_dir(tmp_path):
    (tmp_path / "run/snapshots").mkdir(parents=True)
    return shutil.copytree(STORED, tmp_path / "run", dirs_exist_ok=True)


def test_the_same_command_goes_on_with_the_preset_that_the_run_began_with(run_dir, capsys):
    before = yaml.safe_load((STORED / "config.yaml").read_text())
    assert compose(*WORDS)["trainer"]["update_every"] != before["trainer"]["update_every"]
    result = rltrain.train(*WORDS, f"run_dir={run_dir}")
    before["agent"]["saturation_penalty"] = 0.0
    assert yaml.safe_load((result.run_dir / "config.yaml").read_text()) | {"run_dir": None} == before
    assert "earlier version of the preset" in capsys.readouterr().out
    assert summary(run_dir)["updates"] == 3


def test_another_command_is_refused_for_its_own_difference_alone(run_dir):
    with pytest.raises(rltrain.UsageError, match=r"different config:\n  agent.gamma: 0.993 -> 0.5\nChoose"):
        rltrain.train(*WORDS, "agent.gamma=0.5", f"run_dir={run_dir}")


def test_a_new_run_keeps_the_present_preset(capsys):
    for _ in range(2):
        result = rltrain.train(*WORDS, "run_dir=run")
    assert yaml.safe_load((result.run_dir / "config.yaml").read_text())["agent"] == compose(*WORDS)["agent"]
    assert "earlier version" not in capsys.readouterr().out


def test_a_repeated_command_says_once_that_its_env_is_retired(capsys):
    words = "agent=rainbow", "env=LunarLander-v2", "trainer.total_steps=8", "trainer.eval_episodes=0", "run_dir=run"
    for _ in range(2):
        rltrain.train(*words)
        assert capsys.readouterr().out.count("LunarLander-v2") == 1


def test_an_earlier_preset_does_not_repeat_that_the_env_is_retired(run_dir, capsys):
    rltrain.train(*(word.replace("-v3", "-v2") for word in WORDS), f"run_dir={run_dir}")
    output = capsys.readouterr().out
    assert "earlier version of the preset" in output
    assert output.count("LunarLanderContinuous-v2") == 1


def test_init_from_uses_the_version_of_the_preset_that_the_weights_fit(capsys):
    lander = "agent=rainbow", "env=LunarLander-v3", "trainer.total_steps=16", "trainer.eval_episodes=0"
    for name, words in {"old": OLD_SHAPES, "new": []}.items():
        rltrain.train(*lander, *words, f"run_dir={name}")
        for _ in range(2):
            result = rltrain.train(*lander, f"init_from={name}", "seed=1", f"run_dir=from-{name}")
        assert ("earlier version of the preset" in capsys.readouterr().out) == (name == "old")
        played = tensors(name)["policy.average.network.output.weight"]
        assert torch.equal(tensors(result.run_dir)["policy.net.output.weight"], played)


def test_a_stored_config_of_a_subclass_gets_the_newer_settings():
    path = ROOT / "tests/fixtures/format-1/rainbow/config.yaml"
    agent = saved.parse(path.read_bytes().replace(b"rltrain.agents.DQN", b"mine.MyDQN"), path)["agent"]
    assert (agent["_target_"], agent["noise_hold"], agent["average_rate"]) == ("mine.MyDQN", 0, None)
    assert "saturation_penalty" not in agent


def test_a_stored_whole_config_takes_a_newer_setting():
    assert compose("agent.saturation_penalty=0.5", config_dir=STORED)["agent"]["saturation_penalty"] == 0.5


@pytest.mark.parametrize("folder", sorted(ROOT.glob("conf/superseded/*/*")), ids=lambda path: path.name)
def test_each_superseded_preset_composes_and_differs_from_the_present_one(folder):
    composer, name = Composer(), f"{folder.parent.name}/{folder.name}"
    given = composer.parse([f"agent={folder.parent.name}", f"preset={name}"])
    versions = composer.as_released(given, name)
    assert len(versions) == len(list(folder.iterdir()))
    assert composer.compose(given) not in versions
