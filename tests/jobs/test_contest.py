"""Runs with several candidates, and the policy that any run hands over."""

import csv
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import rltrain
from rltrain import UsageError
from rltrain.choosing import field
from rltrain.cli import main
from tests.helpers import check_exact, compose, config_of, events, jobs_in_this_process, snapshots, summary, tensors
from tests.tasks import Trouble

CUE = "env=tests.tasks:Recall"
SMALL = (
    "trainer.total_steps=6000",
    "compile=false",
    "trainer.threads=1",
    "network.hidden=[8]",
    "trainer.eval_every=1024",
)


@pytest.fixture
def _short_budgets_count(monkeypatch):
    monkeypatch.setattr(field, "LEAST_STEPS", 2000)
    monkeypatch.setattr(field, "ROLLOUT", 256)


class Counted(Trouble):
    steps = 0

    def step(self, action):
        Counted.steps += 1
        return super().step(action)


class Spoil:
    """Turns the policy on its head, after its evaluation at step 1,200."""

    def on_step(self, run):
        if run.steps == 1590:
            with torch.no_grad():
                for weights in list(run.agent.policy.parameters())[-2:]:
                    weights.neg_()


class Planner(gym.Env):
    action_space = gym.spaces.Box(0, 1, (1,))
    observation_space = gym.spaces.Box(0, 1000, (1,))

    def __init__(self, days=365, valves=1):
        self.days, self.action_space = days, gym.spaces.Box(0, 1, (valves,))

    def reset(self, *, seed=None, options=None):
        self.day = 0
        return np.float32([0]), {}

    def step(self, action):
        self.day += 1
        return np.float32([self.day]), float(action[0]), self.day == self.days, False, {}


def names(*words):
    return list(compose(*words)["candidates"])


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("env=CartPole-v1", "ppo ppo_history rainbow"),
        ("env=Pendulum-v1", "ppo ppo_history sac"),
        ("env=FrozenLake-v1", "ppo_history table"),
        ("env=CartPole-v1 agent.gae_lambda=0.9", "ppo ppo_history"),
        ("env=CartPole-v1 network.memory=gru", "ppo rainbow"),
        ("env=CartPole-v1 agent.n_step=2", ""),
        ("env=CartPole-v1 trainer.total_steps=100000", ""),
        ("env=CartPole-v1 trainer.max_minutes=1", ""),
        ("env=CartPole-v1 env.restore=reset", ""),
        ("env=CartPole-v1 agent=frugal", ""),
    ],
)
def test_who_takes_part(words, expected):
    assert names(*words.split()) == expected.split()


@pytest.mark.parametrize(("env", "steps"), [("CartPole-v1", [450_560, 200_704]), ("Pendulum-v1", [327_680, 327_680])])
def test_the_one_with_a_clock_gets_an_even_share_if_only_it_can_see_the_end_coming(env, steps):
    own = compose(f"env={env}")["candidates"]
    assert [own[name]["trainer"]["total_steps"] for name in ("ppo", "ppo_history")] == steps


@pytest.mark.parametrize("budget", [None, 300_000, 5_000_000])
def test_one_budget_covers_them_all_and_a_key_holds_for_each(budget):
    config = compose("env=CartPole-v1", "agent.lr=0.123", *([f"trainer.total_steps={budget}"] if budget else []))
    own = config["candidates"].values()
    assert sum(x["trainer"]["total_steps"] for x in own) == config["trainer"]["total_steps"] == (budget or 951_264)
    assert [x.get("agent", config["agent"])["lr"] for x in own] == [0.123] * 3


@pytest.mark.parametrize(
    "spellings",
    [
        [["env=MountainCar-v0"], *(["env=scoring.problems:Hill", f"env.kwargs.speed_cost={x}"] for x in (0, 0.001))],
        [[f"env={__name__}:Planner", f"env.kwargs.{word}"] for word in ("days=720", "days=365", "valves=3")],
    ],
)
def test_the_spelling_of_a_problem_changes_no_candidate(spellings, monkeypatch):
    monkeypatch.syspath_prepend(Path(rltrain.__file__).parents[1] / "scripts")
    first, *others = (compose(*words) for words in spellings)
    for other in others:
        assert (other["preset"], list(other["candidates"])) == (first["preset"], list(first["candidates"]))
        assert other["candidates"]["ppo"]["agent"] == first["candidates"]["ppo"]["agent"]
        if "Planner" not in other["env"]["id"]:
            assert (other["agent"], other["trainer"]) == (first["agent"], first["trainer"])


def test_hardware_gets_a_short_and_gentle_warm_up():
    config = compose("env=MountainCarContinuous-v0", "env.restore=reset")
    assert (config["trainer"]["warmup_steps"], config["agent"]["random_hold"]) == (200, 1)


@pytest.mark.usefixtures("_short_budgets_count")
def test_the_candidate_that_solves_it_wins_and_every_command_uses_it(capsys):
    result = rltrain.train(CUE, *SMALL, "agent.lr=0.01", "run_dir=run")
    found, output = result.summary, capsys.readouterr().out
    assert (found["chosen"]["candidate"], found["return_mean"]) == ("ppo_history", 1)
    assert [row["name"] for row in found["candidates"]] == ["ppo", "ppo_history", "rainbow"]
    assert sum(row["steps"] for row in found["candidates"]) == found["steps"] == 6000
    assert "It clearly beat" in found["chosen"]["reason"]
    assert f"--config-dir {result.run_dir / 'winner'}" in output
    assert [value for _, value in events("run")["candidate"]] == [1, 2, 3]
    assert rltrain.evaluate("run", episodes=40)["return_mean"] == 1
    assert rltrain.evaluate("run", episodes=40, last=True)["return_mean"] < 0.8
    assert rltrain.evaluate(snapshots("run")[-1], episodes=40)["return_mean"] < 0.8

    alone = rltrain.train(config_dir="run/winner")
    assert (alone.summary["candidates"], alone.summary["steps"]) == ([], found["candidates"][1]["steps"])
    assert (alone.run_dir / "best/agent.safetensors").read_bytes() == Path("run/best/agent.safetensors").read_bytes()

    heir = rltrain.train(CUE, "init_from=run", "trainer.total_steps=512").run_dir
    assert config_of(heir)["env"]["history"] == 2

    longer = rltrain.train("resume=run", "trainer.total_steps=7024").summary
    assert [row["steps"] - was["steps"] for row, was in zip(longer["candidates"], found["candidates"])] == [0, 1024, 0]  # noqa: B905
    assert not any(name.startswith("target") for name in tensors("run"))


@pytest.mark.usefixtures("_short_budgets_count")
def test_it_resumes_exactly_in_and_between_turns(monkeypatch):
    words = [CUE, *SMALL, "trainer.total_steps=3600"]
    check_exact(monkeypatch, words, stops=[300, 1024, 1500, 2048, 3000, 3600])
    (whole,) = Path("runs").glob("**/summary.json")
    assert summary("cut")["chosen"] == json.loads(whole.read_text())["chosen"]


@pytest.mark.usefixtures("_short_budgets_count")
def test_sweeps_and_reports_rank_by_the_chosen_policy(monkeypatch):
    jobs_in_this_process(monkeypatch)
    assert main(["-m", CUE, *SMALL, "agent.lr=0.01", "seed=1,2", "hydra.sweep.dir=sweep"]) == 0
    (row,) = csv.DictReader(Path("sweep/results.csv").read_text().splitlines())
    assert float(row["return_mean"]) == 1
    pytest.importorskip("matplotlib")
    assert main(["report", "sweep"]) == 0


DQN = "agent=dqn", "env.kwargs.kind=match", "compile=false", "network.hidden=[8]", "trainer.total_steps=1600"
DQN += "trainer.warmup_steps=100", "trainer.update_every=4", "agent.lr=0.01", "trainer.eval_every=400"


def test_weights_that_collapse_are_not_handed_over(capsys):
    found = rltrain.train(*DQN, "env=tests.tasks:Trouble", "run_dir=run", callbacks=[Spoil()]).summary
    assert (found["chosen"]["step"], found["return_mean"]) == (1200, pytest.approx(0.005))
    assert "fell from 0.005 at step 1,200 to 0" in found["diagnosis"]["got_worse"]
    assert [rltrain.load_policy("run", last=last).act([1]) for last in (False, True)] == [1, 0]
    capsys.readouterr()
    assert main(["evaluate", "run", "--last", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["return_mean"] == 0
    with pytest.raises(UsageError, match="not for both"):
        rltrain.load_policy("run", best=True, last=True)


@pytest.mark.parametrize(("restore", "most"), [("reset", 0), ("replay", 0.3 * 1600)])
def test_choosing_costs_little_and_on_hardware_nothing(restore, most):
    Counted.steps = 0
    found = rltrain.train(*DQN, f"env={__name__}:Counted", f"env.restore={restore}", callbacks=[Spoil()]).summary
    assert 0 <= Counted.steps - 1600 - 4 * 10 * 5 <= most  # There are four evaluations, of ten episodes of five steps.
    assert found["chosen"]["step"] == 1200
