"""Opening data sets: those that Minari wrote, and those that do not fit."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rltrain
from rltrain import UsageError
from tests.helpers import make_trainer, tiny, write

minari = pytest.importorskip("minari")
h5py = pytest.importorskip("h5py")
FILE, METADATA = Path("set/data/main_data.hdf5"), Path("set/data/metadata.json")


@pytest.fixture
def pendulum():
    env = gym.make("Pendulum-v1")
    episode = {"observations": np.zeros((6, 3)), "actions": np.ones((5, 1)), "rewards": np.ones(5)}
    rltrain.write_data("set", [episode] * 3, env.observation_space, env.action_space)


def edit_metadata(**changes):
    edited = json.loads(METADATA.read_text()) | changes
    METADATA.write_text(json.dumps({key: value for key, value in edited.items() if value is not None}))


def refuses(message, *words):
    with pytest.raises(UsageError, match=message):
        rltrain.train(*tiny("sac"), "data.path=set", "run_dir=run", *words)
    assert not Path("run").exists()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("env_id", ["CartPole-v1", "Blackjack-v1"])
def test_a_set_that_minari_wrote_is_read_step_for_step(env_id, monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, steps, episodes = gym.make(env_id), set(), []
    for seed in range(3):
        rows, ended = [(env.reset(seed=seed)[0],)], False
        while not ended:
            rows.append(env.step(seed % 2)[:4])
            after, reward, terminated, truncated = rows[-1]
            steps.add((*np.ravel(rows[-2][0]), seed % 2, reward, 0 if terminated else 0.5, *np.ravel(after)))
            ended = terminated or truncated
        seen = np.array([row[0] for row in rows])
        _, *columns = map(list, zip(*rows[1:], strict=True))
        observations = tuple(seen.T) if env_id == "Blackjack-v1" else seen
        actions = np.full(len(seen) - 1, seed % 2)
        episodes.append(minari.data_collector.EpisodeBuffer(None, seed, None, observations, actions, *columns))
    minari.create_dataset_from_buffers("theirs-v0", episodes, env=env_id)
    with make_trainer(*tiny("dqn", env_id), "data.path=theirs-v0", "agent.gamma=0.5") as trainer:
        batch = trainer.learner.lessons.data.draw(2000)
    columns = *batch.obs.leaves, batch.action, batch.reward, batch.discount, *batch.next_obs.leaves
    assert set(map(tuple, np.column_stack(columns))) == steps


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("observations", np.nan, "episode 2 of the data set .*set, the observations hold NaN at step 3"),
        ("rewards", np.inf, "episode 2 .* rewards hold inf at step 3"),
        ("actions", 2.5, "episode 2 .* actions hold 2.5 at step 3, which is outside"),
        ("terminations", True, "episode 2 .* terminations end it at step 3"),
    ],
)
def test_a_bad_value_is_named_with_its_episode_and_field(pendulum, field, value, message):
    with h5py.File(FILE, "r+") as file:
        file[f"episode_2/{field}"][3] = value
    refuses(message)


def test_a_missing_field_and_a_cut_file_are_named(pendulum):
    with h5py.File(FILE, "r+") as file:
        del file["episode_1/actions"]
    refuses("episode 1.*actions are missing or damaged")
    FILE.write_bytes(FILE.read_bytes()[:3000])
    refuses("main_data.hdf5")


def test_other_spaces_are_named(pendulum):
    refuses(
        r"observations are real numbers of shape \(3,\), but the env's are .*\(2,\)", "env=MountainCarContinuous-v0"
    )
    halved = "env.wrappers=[{_target_:gymnasium.wrappers.RescaleAction,min_action:-1.0,max_action:1.0}]"
    refuses("actions are amounts .* from -2.* but the env's are .* from -1", halved)


@pytest.mark.parametrize(
    ("changes", "message"), [({"total_episodes": 0}, "has no episodes"), ({"total_steps": 10**13}, "fewer episodes")]
)
def test_too_little_and_too_much_are_refused(pendulum, changes, message):
    edit_metadata(**changes)
    refuses(message)


def test_a_name_is_not_downloaded():
    refuses("does not exist.*Nothing is ever downloaded", "data.path=D4RL/door/human-v2")


def test_the_env_that_a_set_names_is_never_imported(pendulum, monkeypatch):
    write("named.py", "open('imported', 'w')")
    monkeypatch.syspath_prepend(".")
    edit_metadata(env_spec=gym.envs.registration.EnvSpec("Named-v0", "named:Env").to_json())
    assert rltrain.train("agent=bc", "data.path=set", "trainer.total_steps=2").summary["status"] == "finished"
    edit_metadata(observation_space=None)
    refuses("does not run an env that a data set names")
    assert not Path("imported").exists()
