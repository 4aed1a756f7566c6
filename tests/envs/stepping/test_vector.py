"""Training on vector envs."""

from contextlib import closing

import numpy as np
import pytest

import rltrain
from rltrain import TrainingError, UsageError
from rltrain.config.instantiate import build_group
from rltrain.types import Clock
from tests.helpers import SIGNAL_AT, check_exact, compose, events, interrupt, make_trainer, summary, table, tiny, values

MODES = ["NextStep", "SameStep", "Disabled"]


def vector(agent="dqn", env="tests.vectors:counting", *more, steps=120):
    words = [word for word in tiny(agent, env, steps) if "max_episode_steps" not in word and "num_envs" not in word]
    return [*words, "env.vector=true", "env.num_envs=3", *more]


@pytest.mark.parametrize("frames", [1, 2])
@pytest.mark.parametrize("mode", MODES)
def test_the_buffer_holds_true_transitions_only(mode, frames):
    words = f"env.kwargs.mode={mode}", f"env.frame_stack={frames}", "buffer.capacity=999", "agent.batch_size=500"
    with make_trainer(*vector("dqn", "tests.vectors:counting", *words, "agent.gamma=0.5")) as trainer:
        steps = [trainer.collector.collect(Clock()).step for _ in range(40)]
        for step in steps:
            trainer.learner.buffer.add(step)
        batch = trainer.learner.buffer.sample(Clock())
        assert len(trainer.learner.buffer) == sum(step.count for step in steps)
        assert (len(trainer.learner.buffer) < 120) == (mode == "NextStep")
    before, after = (obs.leaves[0].reshape(500, frames, 2) for obs in (batch.obs, batch.next_obs))
    length, count = after[:, -1].T
    assert (after[:, -1] - before[:, -1] == [0, 1]).all()
    assert (batch.reward == count).all()
    assert (batch.discount == np.where((count == length) & (length % 2 == 1), 0, 0.5)).all()
    assert (batch.next_obs.mask == (np.arange(3) != count[:, None] % 3)).all()
    for step in steps:
        stack = step.taken().obs.leaves[0].reshape(-1, frames, 2)
        assert (stack[:, 0, 0] == stack[:, -1, 0]).all()
        assert (stack[:, 0, 1] == np.maximum(stack[:, -1, 1] - frames + 1, 0)).all()


def test_ppo_gives_an_idle_row_no_weight():
    with make_trainer(*vector("ppo_lstm")) as trainer:
        while not trainer.learner.buffer.ready:
            step = trainer.collector.collect(Clock()).step
            assert not step.obs.memory[step.obs.leaves[0][:, 1] == 0].any()
            trainer.learner.buffer.add(step)
        rollout = trainer.learner.buffer.sample(Clock())
        for batch in trainer.learner.agent._epochs(rollout, trainer.learner.agent._rows(rollout)):
            length, count = batch.obs.leaves[0].transpose(2, 0, 1)
            assert (count < length)[batch.share > 0].all()
            assert batch.first[(count == 0) & (batch.share > 0)].all()
            assert np.count_nonzero(batch.share) == np.count_nonzero(~rollout.idle) < rollout.idle.size


@pytest.mark.parametrize(("mode", "lists"), [*((mode, False) for mode in MODES), ("NextStep", True)])
def test_episodes_and_metrics_count_real_steps_only(mode, lists):
    class Listener:
        def on_step(self, run):
            assert [info["cost"] for info in run.infos].count(2) == run.step.count

    wrappers = "env.wrappers=[{_target_:gymnasium.wrappers.vector.DictInfoToList}]" if lists else "env.wrappers=[]"
    words = f"env.kwargs.mode={mode}", "env.metrics.cost=sum", wrappers
    result = rltrain.train(*vector("dqn", "tests.vectors:counting", *words), callbacks=[Listener()])
    rows = table(result.run_dir, "episodes.csv")
    lengths = [row["length"] for row in rows]
    assert [row["return"] for row in rows] == [n * (n + 1) / 2 for n in lengths]
    assert 0 <= result.summary["steps"] - sum(lengths) <= 3 * 4
    assert len({row["step"] for row in rows}) == len(rows)
    found = {name: [x for _, x in own] for name, own in values(result.run_dir, "episode_metrics.csv").items()}
    assert found == {"cost": [2 * n for n in lengths], "is_success": [1] * len(rows), "nested.steps": lengths}
    assert result.summary["metrics"]["cost"] == 2 * result.summary["metrics"]["nested.steps"]


@pytest.mark.parametrize(
    "words",
    [
        vector("ppo_lstm", "CartPole-v1", "agent.normalize_rewards=true"),
        vector("rainbow", "CartPole-v1", "env.frame_stack=2", "agent.scale_rewards=true"),
        vector("drqn", "tests.vectors:counting", "env.kwargs.mode=SameStep", "env.metrics.cost=sum"),
        vector("sac", "tests.vectors:OnlyArms-v0", "env.vector=false"),
    ],
    ids=["ppo_lstm", "rainbow", "drqn", "sac"],
)
def test_resume_is_exact(words, monkeypatch):
    check_exact(monkeypatch, words, [31, 77])


def test_an_env_with_no_state_says_so_and_goes_on(monkeypatch, capsys):
    interrupt(monkeypatch, 50, *vector("dqn", "tests.vectors:Arms"), SIGNAL_AT, "run_dir=run")
    assert "a resume will cut the episodes" in capsys.readouterr().out
    assert rltrain.train("resume=run").summary["status"] == "finished"
    assert "its episodes were cut" in capsys.readouterr().out


@pytest.mark.parametrize("count", [1, 100])
def test_it_learns(count):
    words = f"env.num_envs={count}", f"buffer.rollout_steps={200 // count}", "agent.lr=0.03", "agent.batch_size=100"
    run_dir = rltrain.train(*vector("ppo", "tests.vectors:Arms", *words, "trainer.eval_every=0", steps=1400)).run_dir
    assert summary(run_dir)["return_mean"] == 3
    assert (len(events(run_dir)["episode/return"]) < summary(run_dir)["episodes"] / 10) == (count == 100)


def test_a_failure_is_skipped_or_stops_the_run_with_a_snapshot():
    words = vector("dqn", "tests.vectors:Arms", "env.kwargs.fault=raise", "run_dir=run")
    with pytest.raises(TrainingError, match=r"the line went dead.*last good snapshot"):
        rltrain.train(*words)
    assert rltrain.train("resume=run", "env.on_error=skip").summary["env_errors"] == 1


@pytest.mark.parametrize(
    ("env", "word", "message"),
    [
        ("Pendulum-v1", "agent=sac", "has no vector form"),
        ("CartPole-v1", "env.subprocess=true", "steps its copies itself"),
        ("tests.vectors:Arms", "env.max_episode_steps=5", "to take max_episode_steps="),
        ("tests.vectors:counting", "env.vector=false", "set env.vector=true"),
        ("CartPole-v1", "env.wrappers=[{_target_:gymnasium.wrappers.ClipReward,max_reward:1}]", "wrappers.vector"),
        ("CartPole-v1", "env.wrappers=[{_target_:gymnasium.wrappers.vector.NormalizeReward}]", "agent.scale_rewards"),
        ("tests.vectors:Arms", "env.kwargs.fault=hasty", "autoreset_mode"),
        ("tests.vectors:Arms", "env.kwargs.fault=category", "outside its space's 4 to 5"),
    ],
)
def test_mistakes(env, word, message):
    with pytest.raises((UsageError, TrainingError), match=message):
        rltrain.train(*vector("dqn", env), word)


def test_a_vector_wrapper_holds_in_training_and_evaluation():
    wrapper = "env.wrappers=[{_target_:gymnasium.wrappers.vector.ClipReward,min_reward:3,max_reward:4}]"
    result = rltrain.train(*vector("dqn", "CartPole-v1", wrapper, "env.max_episode_steps=5"))
    assert {(row["return"], row["length"]) for row in table(result.run_dir, "episodes.csv")} == {(15, 5)}
    assert result.summary["return_mean"] == 15


def test_atari_has_the_same_frames_and_true_scores():
    pytest.importorskip("ale_py")
    words = vector("dqn", "ALE/SpaceInvaders-v5", "env.num_envs=2", "env.max_episode_steps=150")
    with make_trainer(*words) as trainer:
        collected = [trainer.collector.collect(Clock(warmup_steps=1)) for _ in range(150)]
    assert collected[0].step.obs.leaves[0].shape == (2, 4, 84, 84)
    assert {reward for one in collected for reward in one.step.reward} == {0, 1}
    assert [(x.length, x.total_reward >= 5) for x in collected[-1].episodes] == [(150, True)] * 2


def test_envpool_gives_whole_episodes_and_follows_the_seed():
    pytest.importorskip("envpool")
    words = vector("dqn", "envpool:CartPole-v1")
    first, again, other = (table(rltrain.train(*words, f"seed={x}").run_dir, "episodes.csv") for x in (0, 0, 1))
    assert first == again != other
    assert all(row["return"] == row["length"] for row in first)


@pytest.mark.parametrize("agent", ["ppo", "auto"])
def test_many_copies_space_out_the_chores_that_were_not_set(agent):
    words = f"agent={agent}", "env=CartPole-v1", "trainer.log_every=7", "env.num_envs=256"
    usual, spaced = (compose(*words, f"env.vector={x}")["trainer"] for x in (False, True))
    assert [spaced[key] / usual[key] for key in ("eval_every", "snapshot_every", "log_every")] == [8, 8, 1]


@pytest.mark.parametrize("env", ["envpool:Pong-v5", "PongNoFrameskip-v4"])
def test_every_vector_form_of_a_game_has_the_usual_protocol(env):
    pytest.importorskip("envpool" if "envpool" in env else "ale_py")
    config = compose("agent=dqn", f"env={env}", "env.vector=true", "env.atari.screen_size=64")
    assert (config["preset"], config["env"]["frame_stack"]) == ("dqn/atari", 4)
    with closing(build_group(config, "env").make(**{"render_mode": "rgb_array"} if "envpool" in env else {})) as game:
        assert game.reset(seed=0)[0].shape == (4, 64, 64)
        if "envpool" in env:
            settings = game.unwrapped.vector.unwrapped._pool.config
            assert (settings["repeat_action_probability"], settings["reward_clip"]) == (0.25, False)
            assert game.render().shape == (210, 160, 3)
