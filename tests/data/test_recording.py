"""`rltrain record` and `write_data`, read back by Minari itself."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rltrain
from rltrain import UsageError
from rltrain.cli import main
from tests.helpers import tiny, write

minari = pytest.importorskip("minari")
BOX, TWO = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Discrete(2)
EPISODE = {"observations": [[0], [1], [2]], "actions": [0, 1], "rewards": [0.5, 1]}


def at(nest, index):
    if isinstance(nest, dict):
        return {key: at(part, index) for key, part in nest.items()}
    return tuple(at(part, index) for part in nest) if isinstance(nest, tuple) else nest[index]


def assert_replays(path, env, episodes):
    """The env, given each episode's seed and actions, repeats it bit for bit."""
    data = minari.MinariDataset(f"{path}/data")
    assert (data.total_episodes, data.observation_space) == (episodes, env.observation_space)
    for episode, notes in zip(data, data.storage.get_episode_metadata(range(episodes)), strict=True):
        np.testing.assert_equal(env.reset(seed=int(notes["seed"]))[0], at(episode.observations, 0))
        for t in range(len(episode)):
            logged = (
                at(episode.observations, t + 1),
                episode.rewards[t],
                episode.terminations[t],
                episode.truncations[t],
            )
            np.testing.assert_equal(env.step(at(episode.actions, t))[:4], logged)
    return data


@pytest.mark.parametrize(
    ("observations", "actions"), [("nested", "mixed"), ("channels_last", "discrete"), ("vector", "float64")]
)
def test_random_play_is_lossless(observations, actions):
    words = "env=tests.tasks:Spaced-v0", f"env.kwargs={{observations:{observations},actions:{actions}}}"
    limit = "env.max_episode_steps=4"
    assert main(["record", *words, limit, "--policy", "random", "--episodes", "3", "--output", "set"]) == 0
    env = gym.make("tests.tasks:Spaced-v0", observations=observations, actions=actions, max_episode_steps=4)
    assert_replays("set", env, 3)


def test_a_trained_policy_is_recorded_with_each_frame_once():
    rltrain.train(*tiny("sac"), "env.frame_stack=2", "run_dir=run")
    assert main(["record", "run", "--episodes", "2", "--output", "set"]) == 0
    episode = assert_replays("set", gym.make("Pendulum-v1", max_episode_steps=15), 2)[1]
    assert rltrain.load_policy("run").act(episode.observations[3:5]) == pytest.approx(episode.actions[4], abs=1e-6)


def test_a_users_function_is_recorded_and_an_error_keeps_the_episodes_before_it(monkeypatch, capsys):
    write("pushing.py", "def left(observation):\n    return 0\n")
    monkeypatch.syspath_prepend(".")
    assert main(["record", "env=CartPole-v1", "--policy", "pushing:left", "--episodes", "2", "--output", "set"]) == 0
    assert not any(episode.actions.any() for episode in assert_replays("set", gym.make("CartPole-v1"), 2))
    failing = "env=tests.tasks:Walk-v0", "env.kwargs={fault:raise,at:20}", "env.max_episode_steps=6"
    assert main(["record", *failing, "--policy", "pushing:left", "--output", "some"]) == 1
    assert f"The 3 episodes before that are in {Path('some').absolute()}" in capsys.readouterr().err
    assert minari.MinariDataset("some/data").total_steps == 18


def test_data_is_never_overwritten(capsys):
    rltrain.write_data("set", [EPISODE], BOX, TWO)
    assert main(["record", "env=CartPole-v1", "--policy", "random", "--output", "set"]) == 2
    assert "never overwritten" in capsys.readouterr().err
    assert minari.MinariDataset("set/data")[0].rewards.tolist() == [0.5, 1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observations": [[0], [1]]}, "episode 1 .* observations have the shape .* one observation more"),
        ({"actions": [0, 2]}, "episode 1 .* actions hold 2 at step 1"),
        ({"rewards": [0, np.nan]}, "episode 1 .* rewards hold NaN at step 1"),
        ({"done": True}, "Episode 1 .* the key 'done'"),
    ],
)
def test_a_faulty_episode_is_named_and_nothing_is_left(changes, message):
    with pytest.raises(UsageError, match=message):
        rltrain.write_data("set", [EPISODE, EPISODE | changes], BOX, TWO)
    assert list(Path().iterdir()) == []
