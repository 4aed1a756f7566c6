"""Masks as people write them. The highest action pays most, and the env raises if it is taken while it is illegal."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rltrain
from rltrain import UsageError
from rltrain.spaces import Spaces, masks
from rltrain.spaces.actions import actions_of
from tests.helpers import check_exact, tiny

FORMS = {
    "flags": lambda legal: legal,
    "list": lambda legal: legal.tolist(),
    "additive": lambda legal: np.where(legal, 0.0, -np.inf),
    "large": lambda legal: np.where(legal, 0, -1e9),
    "signs": lambda legal: np.where(legal, 1, -1),
    "numbers": lambda legal: np.arange(3),
}


class Gate(gym.Env):
    """Everything is legal at the start, and in the final state there is no mask."""

    action_space = spaces.Discrete(3)

    def __init__(self, place="method", name="action_masks", form="flags", strict=True):
        self.place, self.key, self.form, self.strict = place, name, FORMS[form], strict
        self.observation_space = box = spaces.Box(0, 4, (1,))
        if place == "observation":
            self.observation_space = spaces.Dict({"time": box, name: spaces.Box(-np.inf, 1, (3,))})
        elif place == "method":
            setattr(self, name, self.look)
        elif place == "property":
            self.__class__ = type("Gate", (Gate,), {name: property(Gate.look)})

    def look(self):
        return self.form(np.array([True, True, [True, False, True, False][self.time]]))

    def show(self):
        time = np.float32([self.time])
        mask = self.look() if self.time < 4 else self.form(np.zeros(3, bool))
        if self.place == "attribute":
            setattr(self, self.key, mask)
        has_info = self.place == "info" or (self.place == "late" and self.time)
        observation = {"time": time, self.key: np.float32(mask)} if self.place == "observation" else time
        return observation, {self.key: mask} if has_info else {}

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.show()

    def step(self, action):
        assert not (self.strict and action == 2 and self.time % 2), "illegal"
        self.time += 1
        observation, info = self.show()
        return observation, float(action), self.time == 4, False, info


class Masker(gym.Wrapper):
    """It looks a method up on the env that it is given, as sb3-contrib's ActionMasker does."""

    def __init__(self, env, method):
        super().__init__(env)
        self.action_masks = getattr(self.env, method)


def flattened():
    return gym.wrappers.FlattenObservation(Gate("observation", "action_mask"))


def many(num_envs, **kwargs):
    return gym.vector.SyncVectorEnv([lambda: Gate(**kwargs)] * num_envs)


def gate(kwargs, *words, maker="Gate"):
    own = [f"env.kwargs.{word}" for word in kwargs.split()]
    return [*tiny(env=f"{__name__}:{maker}"), "env.max_episode_steps=null", *own, *words]


@pytest.mark.parametrize(
    ("kwargs", "words", "shown"),
    [
        ("form=additive", [], "the env's action_masks, in which 0 means legal"),
        ("form=large place=info name=action_mask", [], "info['action_mask']"),
        ("form=additive place=observation name=action_mask", [], "observation['action_mask'], in which 0"),
        ("place=property", [], "the env's action_masks"),
        ("place=attribute name=action_mask form=list", [], "the env's action_mask"),
        ("name=valid_action_mask", [], "the env's valid_action_mask"),
        ("place=info name=action_masks", [], "info['action_masks']"),
        ("place=observation name=mask", ["env.action_mask=mask"], "observation['mask']"),
        ("name=doors", ["env.action_mask=doors"], "the env's doors"),
        ("name=doors", [f"env.wrappers=[{{_target_:{__name__}.Masker,method:doors}}]"], "the env's action_masks"),
    ],
)
def test_a_plain_mask_is_obeyed_and_the_panel_says_from_where(kwargs, words, shown, capsys):
    run = rltrain.train(*gate(kwargs, *words)).run_dir
    assert f"masks: on, from {shown}" in capsys.readouterr().out
    assert rltrain.evaluate(run, episodes=2)["return_mean"] <= 6


@pytest.mark.parametrize("kwargs", ["place=property", "form=additive", "place=attribute name=action_mask"])
def test_so_it_is_in_a_vector_env(kwargs, capsys):
    rltrain.train(*gate(kwargs, "env.vector=true", "env.num_envs=3", maker="many"))
    assert "masks: on" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (gate("place=observation name=mask"), r"whether observation\['mask'\] is.*env.action_mask=mask"),
        (gate("place=info name=legal_moves"), "env.action_mask=legal_moves"),
        (gate("place=attribute name=invalid_action_mask"), "env.action_mask=invalid_action_mask"),
        (gate("place=late name=action_mask strict=false"), "but its reset does not.*env.action_mask=false"),
        (gate("", maker="flattened"), "FlattenObservation hides the action mask"),
        (gate("", "env.action_mask=action_maks"), "Did you mean action_masks"),
    ],
)
def test_a_doubtful_one_stops_the_run_and_names_the_setting(words, message):
    with pytest.raises(UsageError, match=message):
        rltrain.train(*words)


@pytest.mark.parametrize(
    "words",
    [
        gate("place=observation name=mask strict=false", "env.action_mask=false"),
        gate("name=legal_actions form=numbers strict=false"),
    ],
)
def test_the_panel_says_when_there_is_none(words, capsys):
    rltrain.train(*words)
    assert "masks: off" in capsys.readouterr().out


def test_signs_could_mean_either():
    with pytest.raises(rltrain.TrainingError, match="could mean legal or illegal"):
        rltrain.train(*gate("form=signs"))


def test_a_loaded_policy_needs_its_mask_and_reads_it_as_training_did(monkeypatch):
    check_exact(monkeypatch, gate("form=additive"), stops=[39])
    policy = rltrain.load_policy("cut")
    with pytest.raises(UsageError, match="trained with action masks, from the env's action_masks"):
        policy.act([0])
    assert [policy.act([0], np.where(np.arange(3) == only, 0, -np.inf)) for only in range(3)] == [0, 1, 2]
    assert policy.act([0], np.zeros(3)) == policy.act([0], np.ones(3, bool))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([[1, 0, 1], [True, False]], "10110"),
        ([np.array([0, -np.inf, 0]), None], "10111"),
        (np.array([[0, 1, 0], [0, 1]], object), "01001"),
        ([1, 0, 0, 0, 1], "10001"),
    ],
)
def test_a_list_for_each_part(given, expected):
    for space in (spaces.MultiDiscrete([3, 2]), spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2)])):
        assert "".join(map(str, masks.read(Spaces((), actions_of(space)), given).astype(int))) == expected
