"""`env.history` and `env.clock`, from the arithmetic to the exported policy."""

import numpy as np
import pytest

import rltrain
from rltrain import UsageError
from rltrain.cli import main
from rltrain.spaces import Actions, Leaf, Spaces
from tests.helpers import check_exact, tiny

SPACES = Spaces((Leaf((), (2,), "float32"),), Actions("Discrete", (), "int64", (3,), (0,)))


def test_it_is_what_a_list_of_the_whole_episode_gives():
    recall = SPACES.recalling(history=2, clock=None).recall
    rng = np.random.default_rng(0)
    seen, done = rng.normal(size=(6, 2)).astype(np.float32), rng.integers(3, size=6)
    memory = np.zeros((1, recall.memory_size), np.float32)
    for now in range(6):
        changes = [seen[t] - seen[t - 1] if t > 0 else np.zeros(2) for t in (now, now - 1)]
        taken = [np.eye(3)[done[t]] if t >= 0 else np.zeros(3) for t in (now - 1, now - 2)]
        expected = [[now], seen[0], seen[: now + 1].mean(0), np.bincount(done[:now], minlength=3), *changes, *taken]
        recalled = recall.see(memory, [seen[None, now]])
        assert recalled[0] == pytest.approx(np.concatenate(expected), abs=1e-6)
        memory = recall.after(recalled, [seen[None, now]], done[None, None, now])


def test_a_clock_starts_anew_by_itself():
    recall = SPACES.recalling(history=0, clock=3).recall
    memory, shown = np.zeros((1, 1), np.float32), []
    for _ in range(7):
        shown.append(recall.see(memory, []).item())
        memory = recall.after(memory, [], None)
    assert shown == [0, 1, 2, 0, 1, 2, 0]


def test_a_loaded_policy_keeps_a_cue_by_itself():
    words = "agent=ppo", "env=tests.tasks:Recall", "env.history=1", "trainer.total_steps=4096", "agent.lr=0.01"
    run = rltrain.train(*words, "buffer.rollout_steps=32", "compile=false").run_dir
    policy = rltrain.load_policy(run)
    for cue in (0, 1, 1, 0):
        policy.reset()
        assert [policy.act([x]) for x in (2 * cue - 1, 0, 0)][-1] == cue
    assert rltrain.evaluate(run, episodes=20)["return_mean"] == 1


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ("ppo", ["env.history=2", "env.clock=15", "env.finite_horizon=true"]),
        ("sac", ["env.history=1", "network.memory=gru"]),
        ("dqn", ["env=tests.tasks:Masked-v0", "env.history=3"]),
    ],
)
def test_it_resumes_exactly(agent, words, monkeypatch):
    check_exact(monkeypatch, [*tiny(agent), *words, "env.num_envs=3"], stops=[9, 48, 102])


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ("Pendulum-v1", ["env.history=3", "env.clock=15"]),
        ("FrozenLake-v1", ["env.history=2", "network.memory=gru"]),
        ("CartPole-v1", ["env.clock=15"]),
    ],
)
def test_an_exported_policy_keeps_it_in_its_memory(env, words):
    onnxruntime = pytest.importorskip("onnxruntime")
    rltrain.train(*tiny("ppo", env), *words, "agent.lr=0.02", "run_dir=run")
    assert main(["export", "run", "--output", "policy.onnx"]) == 0
    session = onnxruntime.InferenceSession("policy.onnx")
    policy, env = rltrain.load_policy("run"), rltrain.load_env("run")
    memory = np.zeros((1, session.get_inputs()[1].shape[1]), np.float32)
    env.observation_space.seed(0)
    for _ in range(20):
        observation = env.observation_space.sample().clip(-2, 2)
        action, memory = session.run(None, {"observation": np.array([observation]), "memory": memory})
        assert action[0] == pytest.approx(policy.act(observation), abs=1e-4)
    assert memory[0, 0] == (5 if "env.clock=15" in words else 20)


def test_it_does_not_go_with_a_frame_stack():
    with pytest.raises(UsageError, match="Leave one of them out"):
        rltrain.train(*tiny(), "env.history=2", "env.frame_stack=2")
