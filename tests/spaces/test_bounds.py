import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import rltrain
from rltrain.cli import main
from rltrain.errors import TrainingError, UsageError
from rltrain.spaces import bounds
from rltrain.spaces.actions import actions_of
from tests.helpers import check_exact, tiny
from tests.limited import Tank

MIXED = actions_of(spaces.Dict(lots=spaces.Box(0, 9, (), int), mode=spaces.Discrete(2), power=spaces.Box(-4, 4, (2,))))


def tank(agent="sac", env="Tank", **kwargs):
    """The env itself fails at an action outside its bounds."""
    return [*tiny(agent, f"tests.limited:{env}"), *(f"env.kwargs.{key}={value}" for key, value in kwargs.items())]


@pytest.mark.parametrize(
    "value",
    [
        ([1.5, -9, 1], [7.5, 2, 1]),
        ({"lots": 1.5, "power": [-4, 1]}, {"lots": 7, "power": [2, 1]}),
        {"lots": (2, 7), "power": ([-np.inf, 1], [2, 1])},
        {"low": np.array([2, -4, 1]), "high": np.array([7, 2, 1])},
    ],
)
def test_each_form_is_read_and_narrowed_to_the_space(value):
    within = bounds.read(MIXED, value)
    assert within.tolist() == [[2, -4, 1], [7, 2, 1]]
    (action,) = MIXED.to_env(np.float32([[1, 1, 0.5, -0.3]]), within)
    assert (action["mode"], action["lots"], action["power"].tolist()) == (1, 7, [1, 1])


def test_what_is_left_out_keeps_its_whole_range():
    assert bounds.read(MIXED, {"power": (0, None)}).tolist() == [[0, 0, 0], [9, 4, 4]]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"power": ([0, 2], [1, 1])}, r"action\['power'\]\[1\] are 2 to 1\. The low must not"),
        ({"power": ([np.nan, 0], 1)}, r"action\['power'\]\[0\] are nan to 1"),
        ({"power": (5, 6)}, "Its space is -4 to 4"),
        ({"lots": (1.2, 1.8)}, r"action\['lots'\] .* no whole number"),
        ({"pwr": (0, 1)}, "the key 'pwr'"),
        (([0, 0], [1, 1]), "must be 3 number"),
        ([0, 1, 2], r"must be \(low, high\)"),
    ],
)
def test_faulty_ones_are_named(value, message):
    with pytest.raises(ValueError, match=message):
        bounds.read(MIXED, value)


@given(st.floats(-100, 99), st.floats(1e-4, 1), st.floats(-2, 2, width=32))
def test_rounding_never_leaves_them(low, width, amount):
    actions = actions_of(spaces.Box(-100, 100, (1,)))
    (action,) = actions.to_env(np.float32([[amount]]), bounds.read(actions, (low, low + width)))
    assert low <= float(action[0]) <= low + width


@pytest.mark.parametrize(
    ("agent", "kwargs", "words"),
    [
        ("sac", {"form": "dict"}, ["env.frame_stack=2"]),
        ("td3", {"source": "info", "dtype": "float64"}, ["env.history=2"]),
        ("ppo", {"source": "observation", "form": "tuple"}, ["env.subtract_idle=true"]),
        ("auto", {"unbounded": True}, []),
    ],
)
def test_they_hold_in_training_resumes_loaded_policies_and_graphs(agent, kwargs, words, monkeypatch):
    check_exact(monkeypatch, [*tank(agent, **kwargs), *words], stops=[52])
    assert main(["export", "cut", "--trust-code"]) == 0
    session = onnxruntime.InferenceSession("policy.onnx")
    policy, env = rltrain.load_policy("cut", trust_code=True), rltrain.load_env("cut", trust_code=True)
    observation, _ = env.reset(seed=1)
    pair = env.unwrapped.allowed()
    is_observed = kwargs.get("source") == "observation"
    action = policy.act(observation, action_bounds=None if is_observed else env.unwrapped.nested())
    env.step(action)
    seen, within, *memory = session.get_inputs()
    inputs = {seen.name: (observation["level"] if is_observed else observation)[None]}
    inputs |= {"action_bounds": pair[None].astype(kwargs.get("dtype", "float32"))}
    inputs |= {port.name: np.zeros((1, port.shape[1]), np.float32) for port in memory}
    name, key = {"dict": ("action.flow", "flow"), "tuple": ("action.1", 1)}.get(kwargs.get("form"), ("action", ...))
    assert within.name == "action_bounds"
    assert session.run([name], inputs)[0][0] == pytest.approx(action[key], abs=1e-5)


@pytest.mark.parametrize(
    ("source", "mode"), [("method", "NextStep"), ("info", "SameStep"), ("observation", "Disabled")]
)
def test_a_vector_env_has_them_too(source, mode):
    words = *tank(env="tanks", source=source, mode=mode), "env.vector=true", "env.max_episode_steps=null"
    assert rltrain.train(*words, "env.num_envs=3").summary["episodes"] == 12


@pytest.mark.parametrize("source", ["method", "observation"])
def test_data_keeps_them(source):
    env = "env=tests.limited:Tank", f"env.kwargs.source={source}"
    assert main(["record", *env, "--policy", "random", "--episodes", "5", "--output", "set"]) == 0
    assert rltrain.train(*tank(source=source), "data.path=set").summary["status"] == "finished"
    clone = rltrain.train("agent=bc", "env=none", "data.path=set", "trainer.total_steps=5").run_dir
    assert len(rltrain.evaluate(clone, *env, episodes=3)["returns"]) == 3


def test_data_without_them_or_outside_them_is_refused():
    episode = {"observations": [[1], [1]], "actions": [[-1.5, 1]], "rewards": [-4]}
    infos = [{"action_bounds": ([-1, 1], [2, 1])}] * 2
    for name, own, message in (("a", None, "are missing"), ("b", infos, "outside that step's action bounds")):
        rltrain.write_data(name, [episode | {"infos": own}], Tank().observation_space, Tank().action_space)
        with pytest.raises(UsageError, match=message):
            rltrain.train(*tank(), f"data.path={name}")


@pytest.mark.parametrize("fault", ["missing", "crossed"])
def test_faulty_ones_stop_the_run(fault):
    with pytest.raises(TrainingError, match=r"action bounds of action\[0\]"):
        rltrain.train(*tank(fault=fault))


def test_they_are_never_passed_over_in_silence():
    wrapper = "env.wrappers=[{_target_:gymnasium.wrappers.RescaleAction,min_action:-1,max_action:1}]"
    with pytest.raises(UsageError, match="RescaleAction changes actions"):
        rltrain.train(*tank(), wrapper)
    with pytest.raises(UsageError, match="FlattenObservation hides"):
        rltrain.train(*tank(source="observation"), "env.wrappers=[{_target_:gymnasium.wrappers.FlattenObservation}]")
    policy = rltrain.load_policy(rltrain.train(*tank()).run_dir)
    with pytest.raises(UsageError, match="Pass those as action_bounds="):
        policy.act([1.0])
    lows = np.float32([[-1, 1], [0.5, 0]])
    assert policy.act_batch([[1.0], [2.0]], action_bounds=(lows, lows)).tolist() == lows.tolist()


def test_an_agent_finds_the_best_amount_wherever_that_lies_within_them():
    result = rltrain.train("env=tests.limited:Tank", "trainer.total_steps=6000")
    policy = rltrain.load_policy(result.run_dir)
    flows = [policy.act([x], action_bounds=([-x, 1], [3 - x, 1]))[0] for x in (0.3, 1.5, 2.9)]
    assert flows == pytest.approx([0.5, 0.5, 0.1], abs=0.2)


@given(st.floats(-3, 3) | st.floats(), st.floats(-3, 3) | st.floats())
def test_a_pair_of_floats_reads_as_a_pair_of_arrays_does(low, high):
    actions = actions_of(spaces.Box(-2, 2, (1,)))
    plain, general = (bounds.read(actions, pair, needed=False) for pair in ((low, high), [[low], [high]]))
    assert (plain.dtype, plain.tolist()) == (general.dtype, general.tolist())
