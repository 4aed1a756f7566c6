"""Runs that learn from logged data."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from torch.testing import assert_close

import rltrain
from rltrain import UsageError
from rltrain.cli import main
from rltrain.kernels import has_compiler
from rltrain.types import Clock
from tests.helpers import (
    OFFLINE,
    SIGNAL_AT,
    check_exact,
    compose,
    config_of,
    interrupt,
    make_trainer,
    same_tensors,
    tensors,
    tiny,
)
from tests.tasks import Aim, Recall

pytest.importorskip("minari")
AT_UPDATE = "trainer.callbacks=[{_target_:tests.tasks.SignalAtUpdate}]"
AIM = "env=tests.tasks:Aim"


def record(*words):
    assert main(["record", *words, "--policy", "random", "--episodes", "6", "--output", "set"]) == 0
    return "data.path=set"


def offline(agent, steps=120):
    words = "network.hidden=[16]", "agent.batch_size=32", "trainer.eval_every=48", "trainer.snapshot_every=48"
    return [f"agent={agent}", *words, f"trainer.total_steps={steps}", "trainer.log_every=24", "trainer.eval_episodes=2"]


def write_aims(good_share=1.0):
    """The other episodes take the lowest action, and are paid less. The rewards are not the env's."""
    episodes = []
    for number in range(40):
        side, good = 2 * (number % 2) - 1, number < 40 * good_share
        action = Aim.BEST[side] if good else Aim.action_space.low
        episodes.append({"observations": [[side], [0]], "actions": [action], "rewards": [good], "terminated": True})
    rltrain.write_data("set", episodes, Aim.observation_space, Aim.action_space)
    return "data={path:set,check_rewards:false}"


def aims(run_dir):
    policy = rltrain.load_policy(run_dir)
    return np.abs([policy.act([side]) - best for side, best in Aim.BEST.items()]).max() < 0.1


@pytest.mark.parametrize(("agent", "good_share", "learns"), [("bc", 1, True), ("bc", 0.5, False), ("iql", 0.5, True)])
def test_bc_copies_and_iql_picks_the_better_actions(agent, good_share, learns):
    result = rltrain.train(*offline(agent, 400), write_aims(good_share), "agent.lr=0.02", "compile=false")
    assert aims(result.run_dir) == learns


def test_iql_joins_the_good_parts_of_episodes_that_were_never_good_as_a_whole():
    """Action 1 leads from state 0 to state 1, where it pays. No episode takes it twice."""
    episodes = [
        {"observations": [[0], [1], [0]], "actions": [1, 0], "rewards": [0, 0], "terminated": True},
        {"observations": [[1], [0]], "actions": [1], "rewards": [1], "terminated": True},
        *[{"observations": [[0], [0]], "actions": [0], "rewards": [0.1], "terminated": True}] * 2,
    ]
    rltrain.write_data("set", episodes * 5, Recall.observation_space, Recall.action_space)
    run_dir = rltrain.train(*offline("iql", 400), "data.path=set", "agent.lr=0.02", "agent.tau=0.2").run_dir
    assert [rltrain.load_policy(run_dir).act([state]) for state in (0, 1)] == [1, 1]


@pytest.mark.parametrize("agent", OFFLINE)
@pytest.mark.parametrize("env", ["Taxi-v4", "Pendulum-v1"])
def test_with_no_env_it_reports_a_held_out_loss_resumes_and_exports(agent, env, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    words = *offline(agent, 60), record(f"env={env}", "env.max_episode_steps=20"), AT_UPDATE
    whole = rltrain.train(*words)
    assert whole.summary["metrics"]["held_out_loss"] > 0
    interrupt(monkeypatch, 30, *words, "run_dir=cut")
    rltrain.train("resume=cut", trust_code=True)
    assert same_tensors(whole.run_dir, "cut")
    assert main(["export", "cut", "--output", "policy.onnx"]) == 0
    feed = {"observation": np.array([7]), "action_mask": np.array([[0, 1, 1, 0, 0, 0]], bool)}
    feed = feed if env == "Taxi-v4" else {"observation": np.float32([[0.6, 0.8, 1]])}
    (action,) = onnxruntime.InferenceSession("policy.onnx").run(["action"], feed)[0]
    assert rltrain.load_policy("cut").act(*(part[0] for part in feed.values())) == pytest.approx(action, abs=1e-5)


@pytest.mark.skipif(not has_compiler(), reason="no C++ compiler")
@pytest.mark.parametrize("agent", [*OFFLINE, "sac"])
def test_compiled_learning_from_data_agrees_with_eager(agent):
    cloning = [*tiny("sac", steps=28), "data.clone_updates=3", "data.imitation=1"]
    words = *(cloning if agent == "sac" else offline(agent, 6)), record("env=Pendulum-v1"), "agent.optimizer.eps=1e-3"
    compiled, eager = (rltrain.train(*words, f"compile={flag}") for flag in ("true", "false"))
    assert compiled.summary["backend"] == "compiled"
    found, expected = ({k: x for k, x in tensors(run.run_dir).items() if "policy" in k} for run in (compiled, eager))
    assert_close(found, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("agent", ["ppo", "sac", "td3"])
def test_an_agent_starts_from_a_clone(agent):
    words = AIM, write_aims(), "data.clone_updates=300", "agent.lr=0.02", "trainer.total_steps=2"
    assert aims(rltrain.train(*tiny(agent), *words).run_dir)


@pytest.mark.parametrize("agent", ["dqn", "c51", "pqn"])
def test_q_values_start_from_a_clone(agent):
    episodes = [{"observations": [[side], [0]], "actions": [int(side > 0)], "rewards": [0]} for side in (-1, 1)]
    rltrain.write_data("set", episodes, Recall.observation_space, Recall.action_space)
    words = "data.path=set", "data.clone_updates=100", "agent.lr=0.02", "trainer.total_steps=2"
    policy = rltrain.load_policy(rltrain.train(*tiny(agent, "tests.tasks:Recall"), *words).run_dir)
    assert [policy.act([side]) for side in (-1, 1)] == [0, 1]


@pytest.mark.parametrize("buffer", ["uniform", "prioritized"])
def test_each_batch_has_its_share_of_the_data_after_the_ring_has_wrapped(buffer):
    with make_trainer(*tiny("sac"), AIM, write_aims(), "data.share=0.25", f"buffer={buffer}") as trainer:
        for _ in range(200):
            trainer.learner.buffer.add(trainer.collector.collect(Clock()).step._replace(reward=np.array([-5.0])))
        assert trainer.learner.buffer.sample(Clock()).reward.tolist() == [-5] * 6 + [1] * 2


@pytest.mark.parametrize(
    ("agent", "env"),
    [
        ("auto", "CartPole-v1"),
        ("auto", "docs.examples.bits:Bits"),
        ("drqn", "Taxi-v4"),
        ("td3", "Pendulum-v1"),
        ("ppo", "Pendulum-v1"),
        ("iql", "Pendulum-v1"),
    ],
)
def test_a_run_with_data_and_an_env_resumes_exactly(agent, env, monkeypatch):
    where = f"env={env}", "env.max_episode_steps=15"
    words = offline(agent) if agent in OFFLINE else [*tiny(agent), "data.clone_updates=5"]
    check_exact(
        monkeypatch, [*words, *where, record(*where)], [10, 40, 102], AT_UPDATE if agent in OFFLINE else SIGNAL_AT
    )


@pytest.mark.parametrize(("imitation", "rises"), [(0, True), (1, False)])
def test_the_temperature_does_not_fight_the_imitation(imitation, rises):
    run = rltrain.train(*tiny("sac"), AIM, write_aims(), "agent.target_entropy=9", f"data.imitation={imitation}")
    assert (
        tensors(run.run_dir)["temperature.log"].exp().item() > 1.0005 * config_of(run.run_dir)["agent"]["temperature"]
    ) == rises


def test_imitation_fades_and_pauses_while_the_agent_beats_the_data():
    with make_trainer(*tiny("sac"), AIM, write_aims(), "data.imitation=2") as trainer:
        weights = []
        for returns, length in [([], 50_000), ([0.5], 200_000), ([1.7], 200_000)]:
            trainer.learner.lessons.see(returns)
            weights.append(trainer.learner.lessons.imitate(Clock(steps=50_000, schedule_steps=length))["imitation"])
    assert weights == [1, 1.5, 0]


def test_a_resume_follows_moved_data_and_refuses_changed_data():
    rltrain.train(*offline("bc", 10), write_aims(), "run_dir=run")
    shutil.move("set", "moved")
    write_aims(good_share=0.9)
    with pytest.raises(UsageError, match="has changed since this run began"):
        rltrain.train("resume=run", "trainer.total_steps=20")
    assert rltrain.train("resume=run", "trainer.total_steps=20", "data.path=moved").summary["steps"] == 20


def test_auto_clones_and_imitates_only_with_data():
    with_data, without = compose(AIM, write_aims()), compose(AIM)
    assert (with_data["data"]["clone_updates"], with_data["data"]["imitation"]) == (5000, 1)
    assert with_data["trainer"]["warmup_steps"] < without["trainer"]["warmup_steps"]


def test_an_offline_agent_asks_for_data():
    with pytest.raises(UsageError, match=r"Add data\.path=PATH"):
        rltrain.train("agent=iql", "run_dir=run")
    assert not Path("run").exists()
