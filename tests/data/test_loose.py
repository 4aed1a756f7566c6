"""Logs as people give them to `write_data`, and whether their rewards are the env's."""

import signal
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import rltrain
from docs.examples import battery, inventory
from rltrain import UsageError
from rltrain.cli import main
from tests.helpers import background, wait_for

minari = pytest.importorskip("minari")
BOX = spaces.Box(-9, 9, (2,))


class Frame:
    """As much of a pandas DataFrame as matters here."""

    def __init__(self, **columns):
        self.columns = columns

    def __getitem__(self, key):
        return self.columns[key]

    def __iter__(self):
        return iter(self.columns)

    def __array__(self, dtype=None, copy=None):
        return np.array(list(self.columns.values()), object).T


def written(space=BOX, **fields):
    episode = {"observations": np.zeros((3, 2)), "actions": [0, 1], "rewards": [1, 2]} | fields
    rltrain.write_data("set", [episode], space, spaces.Discrete(2))
    return minari.MinariDataset("set/data")[0]


@pytest.mark.parametrize(
    ("flag", "expected"),
    [([False, False], False), ("False", False), (" 0", False), ("TRUE", True), ([0, 1], True), (np.ones(1), True)],
)
def test_the_flag_means_what_it_says(flag, expected):
    assert written(terminated=flag).terminations.tolist() == [False, expected]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"terminated": float("nan")}, "holds 'nan'"),
        ({"terminated": "maybe"}, "must be True or False"),
        ({"terminated": [True, False]}, "terminates at step 0"),
        ({"terminated": [False] * 7}, "7 flags for 2 steps"),
        ({"observations": np.zeros((3, 5))}, "the columns that their space has"),
        ({"space": spaces.Dict({"km/h": BOX}), "observations": {"km/h": np.zeros((3, 2))}}, "Rename 'km/h'"),
    ],
)
def test_what_is_unclear_is_refused(fields, message):
    with pytest.raises(UsageError, match=message):
        written(**fields)


def test_an_info_for_each_step():
    infos = written(infos=[{"at": "08:00"}, None, {"at": "10:00", "cost": {"fuel": 2}, "rows": [[1], [1, 2]]}]).infos
    assert [text.decode() for text in infos["at"]] == ["08:00", "", "10:00"]
    assert infos["cost"]["fuel"].tolist() == pytest.approx([np.nan, np.nan, 2], nan_ok=True)
    assert infos["rows"][2] == b"[[1], [1, 2]]"


@pytest.mark.parametrize("space", [BOX, spaces.Dict(heat=spaces.Box(0, 9), on=spaces.Discrete(2))])
def test_a_data_frame(space):
    found = written(space, observations=Frame(heat=[1.5, 2, 3], on=[True, False, True]), infos=None).observations
    assert (found[:, 1] if space is BOX else found["on"]).tolist() == [1, 0, 1]


def test_a_recording_keeps_its_infos_and_survives_a_kill():
    words = "env=tests.shops:Shop", "--policy", "tests.shops:always", "--episodes=1000000", "--output=set"
    with background("record", *words) as process:
        wait_for(lambda: minari.MinariDataset("set/data").total_episodes > 3 if any(Path().glob("set/*")) else None)
        process.send_signal(signal.SIGKILL)
    episodes = list(minari.MinariDataset("set/data"))
    assert len(episodes) > 3
    assert {(episode.rewards.sum(), episode.infos["sold"][-1], episode.infos["note"][1]) for episode in episodes} == {
        (4, 4, b"text")
    }
    assert main(["agent=bc", "data.path=set", "trainer.total_steps=2"]) == 0


def logs_of(env, rule, pay):
    for seed in range(40):
        observation, _ = env.reset(seed=seed)
        episode = {"observations": [observation], "actions": [], "rewards": []}
        for _ in range(30):
            episode["actions"].append(rule(observation))
            observation, reward, _, _, info = env.step(episode["actions"][-1])
            episode["observations"].append(observation)
            episode["rewards"].append(pay(reward, info))
        yield episode


@pytest.mark.parametrize(
    ("module", "name", "pay", "is_the_envs"),
    [
        (battery, "Battery", lambda reward, info: reward, True),
        (battery, "Battery", lambda reward, info: info["saving"], False),
        (inventory, "Inventory", lambda reward, info: reward, True),  # The rule does ten times as well as random play.
        (inventory, "Inventory", lambda reward, info: -reward, False),
        (inventory, "Inventory", lambda reward, info: reward / 1000, False),
    ],
)
def test_rewards_that_are_not_the_envs_are_refused(module, name, pay, is_the_envs):
    env = getattr(module, name)()
    rltrain.write_data("set", logs_of(env, module.rule, pay), env.observation_space, env.action_space)
    words = (
        "agent=sac",
        f"env={module.__name__}:{name}",
        "data.path=set",
        "trainer.total_steps=1",
        "trainer.eval_episodes=0",
    )
    if not is_the_envs:
        with pytest.raises(UsageError, match=r"are not those of.*data\.check_rewards=false"):
            rltrain.train(*words)
        words += ("data.check_rewards=false",)
    assert rltrain.train(*words).summary["status"] == "finished"
