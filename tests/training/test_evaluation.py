"""Evaluations and baselines on envs that could make their scores wrong."""

import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rltrain
from rltrain import UsageError
from rltrain.cli import main
from tests.helpers import jobs_in_this_process, table, tiny

RESCALED = "{_target_:gymnasium.wrappers.RescaleAction,min_action:-1.0,max_action:1.0}"
MIRRORED = f"{{_target_:{__name__}.Mirrored}}"


class Pump(gym.Env):
    """One step. It shows a demand of 40 or -40 kW, and pays minus the distance of the power from that."""

    observation_space, action_space = gym.spaces.Box(-40, 40, (1,)), gym.spaces.Box(-100, 100, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.demand = np.float32([self.np_random.choice([-40, 40])])
        return self.demand, {}

    def step(self, action):
        return self.demand, -abs(action[0] - self.demand[0]), True, False, {}


class Mirrored(gym.ObservationWrapper):
    def observation(self, observation):
        return -observation


class Wearing(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward - abs(action[0]), *rest


def in_kilowatts(observation):
    return observation


def in_shares(observation):
    return observation / 100


def too_much(observation):
    return 3 * observation


class Exam(gym.Env):
    """Each reset takes the next of ten questions. Question k pays k, and only at its twentieth step."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)
    question = -1

    def reset(self, *, seed=None, options=None):
        self.question, self.time = (self.question + 1) % 10, 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        return np.float32([0]), self.question * (self.time == 20), self.time == 20, False, {}


class Brittle(gym.Env):
    """One step. Action 1 pays 10 and succeeds, but crashes the simulator in 40% of the episodes. Action 0 pays 1."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([1]), {}

    def step(self, action):
        if action and self.np_random.random() < 0.4:
            raise RuntimeError("the solver diverged")
        return np.float32([1]), 10.0 if action else 1.0, True, False, {"is_success": bool(action)}


class Steer:
    """The greedy action is 0 until step `until`, and then 1."""

    def __init__(self, until):
        self.until = until

    def on_step(self, run):
        output = run.agent.policy.net.output
        output.weight.data.zero_()
        output.bias.data[:] = output.bias.new_tensor([1, 0] if run.steps <= self.until else [0, 1])


def pump(*wrappers):
    return *tiny("sac", f"{__name__}:Pump", 30), f"env.wrappers=[{','.join(wrappers)}]"


@pytest.mark.parametrize(
    ("wrappers", "rule", "beneath"),
    [
        ([RESCALED], "in_kilowatts", "RescaleAction"),
        ([RESCALED], "in_shares", None),
        ([MIRRORED], "in_kilowatts", "Mirrored"),
        ([MIRRORED, RESCALED], "in_kilowatts", "Mirrored"),
    ],
)
def test_a_baseline_plays_the_env_that_it_was_written_for(wrappers, rule, beneath, capsys):
    name = f"{__name__}:{rule}"
    result = rltrain.train(*pump(*wrappers), f"trainer.baselines=[{name}]")
    output = capsys.readouterr().out
    assert f"without {beneath}" in output if beneath else "beneath" not in output
    for scores in (result.summary, rltrain.evaluate(result.run_dir, episodes=5, baseline=name)):
        assert scores["baselines"][name]["return_mean"] == pytest.approx(0, abs=1e-4)


def test_it_is_not_put_beneath_a_wrapper_that_needs_its_actions():
    with pytest.raises(UsageError, match="but the actions are Box"):
        rltrain.train(
            *pump(RESCALED, f"{{_target_:{__name__}.Wearing}}"), f"trainer.baselines=[{__name__}:in_kilowatts]"
        )


def test_an_action_outside_the_space_is_never_passed_on(capsys):
    with pytest.raises(UsageError, match=r"returned array\(\[-?120.*Box\(-100"):
        rltrain.train(*pump(), f"trainer.baselines=[{__name__}:too_much]")
    pytest.importorskip("minari")
    assert main(["record", f"env={__name__}:Pump", "--policy", f"{__name__}:too_much", "--output", "set"]) == 2
    assert "Keep them inside" in capsys.readouterr().err


@pytest.mark.parametrize("words", [[], ["env.subprocess=true"]])
def test_each_problem_of_a_list_is_played(words):
    result = rltrain.train(
        *tiny(env=f"{__name__}:Exam", steps=40), *words, "env.max_episode_steps=20", "trainer.eval_episodes=10"
    )
    assert result.summary["return_mean"] == table(result.run_dir, "evaluations.csv")[0]["return_mean"] == 4.5
    assert rltrain.evaluate(result.run_dir, episodes=10)["returns"] == list(range(10))


BRITTLE = *tiny(env=f"{__name__}:Brittle", steps=1200), "env.on_error=skip", "env.max_errors=1000", "agent.lr=1e-9"
BRITTLE += "trainer.eval_every=400", "trainer.eval_episodes=20", "trainer.snapshot_every=0", "trainer.update_every=50"
STEER = f"trainer.callbacks=[{{_target_:{__name__}.Steer,until:%d}}]"


def test_a_crashed_episode_counts_and_is_no_success(capsys):
    result = rltrain.train(*BRITTLE, STEER % 0)
    assert "env_failed" in result.summary["diagnosis"]
    assert re.search(r"Step 400: .*env_failed \d+%", capsys.readouterr().out)
    scores = rltrain.evaluate(result.run_dir, episodes=400)
    failed = scores["metrics"]["env_failed"]
    assert failed == pytest.approx(0.4, abs=0.07)
    assert (scores["metrics"]["is_success"], scores["return_mean"]) == pytest.approx((1 - failed, 10 * (1 - failed)))


def test_a_policy_that_crashes_wins_no_choice(monkeypatch):
    found = rltrain.train(*BRITTLE, STEER % 400).summary
    assert (found["chosen"]["step"], found["return_mean"], found["metrics"]) == (400, 1, {"is_success": 0})
    jobs_in_this_process(monkeypatch)
    sweep = ["-m", *BRITTLE, STEER % 0, "trainer.callbacks.0.until=0,9999", "hydra.sweep.dir=sweep"]
    assert main(sweep) == 0
    first, second = Path("sweep/results.csv").read_text().splitlines()[1:]
    assert ("until=9999" in first, "until=0" in second) == (True, True)
