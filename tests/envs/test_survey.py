import sys
import types
from pathlib import Path

import gymnasium as gym
import pytest

import rltrain
from rltrain import TrainingError, UsageError
from rltrain.cli import main
from rltrain.config import surveys
from rltrain.config.instantiate import build_group
from rltrain.envs.survey import Ask, survey
from tests import quirks
from tests.helpers import assert_same_run, check_exact, compose, config_of, quirk, shop, tiny, write


@pytest.mark.parametrize("limit", ["null", 5])
@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("bare_reset", "`return observation, {}`"),
        ("no_seed", "def reset\\(self, \\*, seed=None"),
        ("four_values", "`return observation, reward, terminated, truncated, info`"),
        ("vector", r"must be one number, but the env's step returned array\(\[1., 1.\]\)"),
        ("none", "returned None. Write, for example, `reward = 0.0`"),
        ("constructor", r"""KeyError: 'size', at .*quirks.py, line \d+: self.size = {}\["size"\]"""),
        ("package", "No module named 'no_such_simulator'.*Install the package"),
    ],
)
def test_a_broken_contract_is_refused_with_the_line_to_write(how, message, limit):
    with pytest.raises(UsageError, match=message):
        rltrain.train(*quirk("Broken", how=how), f"env.max_episode_steps={limit}", "env.on_error=skip")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("stack", [1, 2])
@pytest.mark.parametrize(("at", "error"), [(0, UsageError), (40, TrainingError)])
def test_a_lossy_cast_stops_the_run_whenever_it_happens(at, error, stack):
    with pytest.raises(error, match=r"observation\[1\] is 300, which its space's dtype, int8, cannot hold"):
        rltrain.train(
            *quirk("Showing", dtype="int8", value=300, at=at), f"env.frame_stack={stack}", "env.on_error=skip"
        )


@pytest.mark.parametrize(
    ("wrapper", "key"), [("NormalizeObservation", "normalize_observations"), ("NormalizeReward", "scale_rewards")]
)
def test_gymnasiums_normalizers_are_refused_with_the_key_to_use(wrapper, key):
    for words in (quirk("normalized", wrapper=wrapper), [f"env.wrappers=[{{_target_:gymnasium.wrappers.{wrapper}}}]"]):
        with pytest.raises(UsageError, match=f"wrapped in {wrapper}.*agent.{key}=true"):
            rltrain.train(*words)


@pytest.mark.parametrize("name", ["Exclusive", "OneWorld"])
def test_a_simulator_that_runs_once_at_a_time_trains_like_any_other(name, monkeypatch):
    check_exact(monkeypatch, quirk(name), stops=[48, 57])
    assert_same_run("cut", rltrain.train(*quirk("Lamps")).run_dir)
    assert main(["evaluate", "cut", "--trust-code", "--episodes=3"]) == 0
    with pytest.raises(UsageError, match=r"Only one copy.*env\.num_envs=1"):
        rltrain.train(*quirk(name), "env.num_envs=2")
    run_dir = rltrain.train(f"env=tests.quirks:{name}", "trainer.total_steps=20").run_dir
    assert config_of(run_dir)["env"]["num_envs"] == 1


def test_an_env_that_never_repeats_is_not_taken_for_a_shared_one(capsys):
    rltrain.train(*quirk("Drawing", source="unseeded"), "env.num_envs=2")
    assert capsys.readouterr().out.count("different steps for the same seed") == 1


def test_hardware_takes_no_trial_steps(monkeypatch):
    steps = []
    monkeypatch.setattr(quirks.Lamps, "reward", lambda self, action: steps.append(action) or 0.0)
    words = "env=tests.quirks:Lamps", "env.restore=reset", "trainer.total_steps=9", "trainer.eval_episodes=0"
    assert main(["check", *words]) == 0
    rltrain.train(*words)
    assert len(steps) == 9


def test_an_env_of_the_old_gym_is_named_as_such(monkeypatch):
    monkeypatch.setitem(sys.modules, "gym.envs.registration", types.SimpleNamespace(registry={"Old-v0": None}))
    with pytest.raises(UsageError, match=r"only with the old Gym.*import gymnasium as gym"):
        rltrain.train("env=Old-v0")
    monkeypatch.setitem(sys.modules, "gym", None)  # Some benchmarks' envs install it.
    write("needs_old_gym.py", "import gym")
    with pytest.raises(UsageError, match=r"needs_old_gym\.py, line 1.*import gymnasium as gym"):
        rltrain.train("env=needs_old_gym:Old-v0")


def test_a_missing_package_is_not_a_retired_id(monkeypatch):
    gym.register("Lacking-v0", "no_such_package:Env")
    gym.register("Lacking-v1", "no_such_package:Env")
    with pytest.raises(UsageError, match="No module named 'no_such_package'"):
        rltrain.train(*tiny(env="Lacking-v0"))
    with pytest.raises(UsageError, match="retired"):
        rltrain.train(*tiny(env="Hopper-v2"))
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(UsageError, match=r"needs Box2D.*pip install box2d-py"):
        rltrain.train(*tiny(env="LunarLander-v3"))


@pytest.mark.parametrize("agent", ["auto", "dqn"])
def test_a_run_surveys_its_env_once(agent, monkeypatch):
    asked = []
    monkeypatch.setattr(surveys, "survey", lambda factory, ask: asked.append(ask) or survey(factory, ask))
    rltrain.train(*shop(agent, steps=8), "trainer.objective=sold")
    assert [(ask.metric, bool(ask.shape_steps)) for ask in asked] == [("sold", agent == "auto")]


@pytest.mark.parametrize(
    ("env", "ask", "steps"),
    [
        ("CartPole-v1", Ask(), 0),
        ("tests.quirks:Lamps", Ask(), 12),
        ("tests.quirks:Lamps", Ask(shape_steps=3000), 50),  # Five episodes of one length.
        ("CartPole-v1", Ask(shape_steps=3000), 34),  # Two episodes, which differ in length.
        ("tests.tasks:Treadmill", Ask(shape_steps=3000), 3000),  # The first episode does not end.
        ("tests.quirks:Lamps", Ask(metric="none_such"), 50),
    ],
)
def test_it_plays_no_longer_than_its_questions_need(env, ask, steps, monkeypatch):
    monkeypatch.setattr("rltrain.envs.survey.COMPARED_SECONDS", 60)
    found = survey(build_group(compose("agent=dqn", f"env={env}"), "env"), ask)
    assert len(found.play.rewards) == steps
    assert found.lacks_metric == (ask.metric == "none_such")
