import subprocess
import sys

import pytest

import rltrain
from tests.helpers import (
    AGENTS,
    AVERAGED,
    HELD_NOISE,
    MUNCHAUSEN,
    ROOT,
    SIGNAL_AT,
    assert_same_run,
    check_exact,
    compose,
    interrupt,
    kind_of,
    quirk,
    table,
    tiny,
)


@pytest.mark.parametrize(("box2d", "envs"), [(False, 1), (True, 3)])
@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent(agent, box2d, envs, monkeypatch):
    """Stopped in warm-up, mid-episode, at an evaluation, and after the buffer has wrapped."""
    lander = "LunarLanderContinuous-v3" if kind_of(agent) in ("SAC", "DDPG") else "LunarLander-v3"
    words = [*tiny(agent, lander if box2d else None), f"env.num_envs={envs}", "agent.lr_schedule=linear"]
    words += [f"agent.normalize_observations={box2d}"] + ["agent.normalize_rewards=true"] * (kind_of(agent) == "PPO")
    check_exact(monkeypatch, words, stops=[9, 39, 48, 102])


@pytest.mark.parametrize(
    ("agent", "env", "extra"),
    [
        ("ppo", "BipedalWalker-v3", ["env.num_envs=1", "buffer.rollout_steps=300", "agent.batch_size=150"]),
        ("sac", "Hopper-v5", ["trainer.update_every=50"]),
        ("dqn", "LunarLander-v3", ["trainer.update_every=50", "env.kwargs.enable_wind=true"]),
    ],
)
def test_well_past_the_first_episode(agent, env, extra, monkeypatch):
    if env == "Hopper-v5":
        pytest.importorskip("mujoco")
    periods = "trainer.eval_every=500", "trainer.snapshot_every=0", "env.max_episode_steps=150"
    check_exact(monkeypatch, [*tiny(agent, env, steps=1500), *periods, *extra], stops=[555, 890, 1333])
    assert len(table("cut", "episodes.csv")) >= 10


def test_pong(monkeypatch):
    pytest.importorskip("ale_py")
    words = [*tiny("rainbow", "ALE/Pong-v5", steps=80), "trainer.eval_every=0", "trainer.eval_episodes=1"]
    check_exact(monkeypatch, [*words, "env.max_episode_steps=35", "trainer.update_every=12"], stops=[53])


def test_minatar(monkeypatch):
    pytest.importorskip("minatar")
    check_exact(monkeypatch, tiny("rainbow", "MinAtar/Breakout-v1", steps=400), stops=range(31, 400, 31))


@pytest.mark.parametrize(
    "words",
    [
        ["env=tests.tasks:SelfRestoring-v0", "env.frame_stack=3"],
        ["env=tests.tasks:Masked-v0", "network.memory=lstm"],
        ["env=tests.tasks:Walk-v0", "env.subprocess=true", "env.num_envs=2", "trainer.eval_every=0"],
        ["agent.optimizer._target_=torch.optim.NAdam"],
        ["agent.epsilon.kind=per_episode", "agent.optimizer=rmsprop", "agent.tau=1", "agent.target_period=5"],
        [
            "env=tests.tasks:Spaced-v0",
            "env.kwargs.observations=vector",
            "network.encoder._target_=tests.encoders.Dropping",
        ],
    ],
    ids=" ".join,
)
def test_other_state(words, monkeypatch):
    check_exact(monkeypatch, [*tiny(), *words], stops=[38, 100])


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ("auto", []),
        ("auto", ["env=tests.tasks:Order", "env.kwargs.masked=true"]),
        ("drqn", ["agent.random_hold=6", "agent.forgetting=2"]),
        ("td3", ["agent.random_hold=6", "agent.epsilon=0.5"]),
        ("ppo", ["env=tests.tasks:Spaced-v0", "env.kwargs={observations:kelvin,actions:mixed}"]),
    ],
)
def test_scaled_units_held_actions_and_nested_actions(agent, words, monkeypatch):
    check_exact(monkeypatch, [*tiny(agent), *words, "env.num_envs=3"], stops=[9, 39, 48, 102])


@pytest.mark.parametrize(
    ("agent", "word"),
    [
        ("sac", "network.memory=gru"),
        ("td3", "network.memory=lstm"),
        ("crossq", "network=residual"),
        ("iqn", MUNCHAUSEN),
        ("sac", AVERAGED),
    ],
)
def test_parts_that_no_agents_name_selects(agent, word, monkeypatch):
    check_exact(monkeypatch, [*tiny(agent), word, "env.num_envs=3"], stops=[9, 39, 102])


@pytest.mark.parametrize("memory", ["null", "gru"])
def test_held_noise_and_averaged_weights(memory, monkeypatch):
    words = [*tiny("rainbow"), HELD_NOISE, AVERAGED, "env.num_envs=3", f"network.memory={memory}"]
    check_exact(monkeypatch, words, stops=[9, 39, 48, 102])


@pytest.mark.parametrize("agent", ["dqn", "ppo"])
@pytest.mark.parametrize(
    ("word", "message"), [("env.restore=reset", "env.restore=reset"), ("env.kwargs.fault=unseeded", "did not repeat")]
)
def test_an_episode_that_cannot_be_restored_is_cut(agent, word, message, monkeypatch, capsys):
    words = *tiny(agent, "tests.tasks:Walk-v0"), "env.num_envs=1", "trainer.eval_every=0"
    interrupt(monkeypatch, 38, *words, word, SIGNAL_AT, "run_dir=run")
    rltrain.train("resume=run", trust_code=True)
    assert message in capsys.readouterr().out
    assert [row["step"] for row in table("run", "episodes.csv")] == [15, 30, 53, 68, 83, 98, 113]


def test_reset_never_repeats_an_action(monkeypatch):
    """The env would raise at its 20th step, which only a replay reaches."""
    words = *tiny(env="tests.tasks:Walk-v0", steps=25), "env.max_episode_steps=99", "trainer.eval_episodes=0"
    interrupt(monkeypatch, 15, *words, "env.restore=reset", "env.kwargs={fault:raise,at:20}", SIGNAL_AT, "run_dir=run")
    assert rltrain.train("resume=run", trust_code=True).summary["steps"] == 25


def test_sigkill_at_random_moments(tmp_path):
    words = [*quirk("Drawing", "rainbow", 2400, source="numpy"), "env.num_envs=3"]
    words += ["trainer.eval_every=600", "trainer.snapshot_every=200"]
    assert compose(*words)["buffer"]["capacity"] < 200
    script = [sys.executable, ROOT / "scripts/kill_test.py", "--kills=5", "--seed=1", f"--output={tmp_path}", *words]
    done = subprocess.run(script, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert_same_run(tmp_path / "undisturbed", tmp_path / "killed")
