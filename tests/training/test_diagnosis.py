"""Each finding on a task built to cause it, and none on a task that is learned."""

import itertools

import pytest

import rltrain
from tests.helpers import same_tensors

SMALL = ("env=tests.tasks:Trouble", "compile=false", "network.hidden=[8]", "trainer.eval_episodes=30")
DQN = ("agent=dqn", "trainer.total_steps=1600", "trainer.warmup_steps=100", "trainer.update_every=4", "agent.lr=0.01")
DQN += ("agent.epsilon.steps=400", "agent.gamma=0.5")
PPO = ("agent=ppo", "trainer.total_steps=2048", "buffer.rollout_steps=32", "agent.epochs=2")
SAC = ("agent=sac", "trainer.total_steps=1100", "trainer.warmup_steps=500", "trainer.update_every=8")


def diagnosis(kind, *words):
    return rltrain.train(*SMALL, f"env.kwargs.kind={kind}", *words).summary["diagnosis"]


def test_a_task_that_is_learned_gets_none(capsys):
    assert diagnosis("match", *DQN, "trainer.eval_every=200") == {}
    assert "Diagnosis" not in capsys.readouterr().out


def test_a_reward_that_never_varies_is_told_during_the_run_and_at_its_end(capsys):
    assert list(diagnosis("constant", *DQN, "trainer.eval_every=200")) == ["constant_reward"]
    lines = capsys.readouterr().out.splitlines()
    told_after = [lines[i - 1].partition(":")[0] for i, line in enumerate(lines) if "The reward never varies" in line]
    assert told_after == ["Step 1,000", "Step 1,600"]


@pytest.mark.parametrize("words", [DQN, PPO, SAC], ids=lambda words: words[0])
def test_noise_is_no_better_than_random_and_no_critic_explains_it(words):
    assert diagnosis("noise", *words).keys() >= {"no_better_than_random", "critic_explains_nothing"}


def test_one_action_only_unless_that_is_the_answer():
    assert "one action only" in diagnosis("blind", *DQN)["one_action"]
    assert diagnosis("lever", *DQN) == {}


def test_worse_than_the_users_baseline():
    found = diagnosis("blind", *DQN, f"trainer.baselines=[{__name__}:alternating]")
    assert "its return is 0.001, and the baseline's is 0.005 on the same" in found["worse_than_baseline"]
    assert diagnosis("match", *DQN, f"trainer.baselines=[{__name__}:matching]") == {}


def alternating(_, actions=itertools.cycle([0, 1])):  # noqa: B008
    return next(actions)


def matching(observation):
    return int(observation[0] > 0)


@pytest.mark.parametrize(("steps", "expected"), [(1600, ["cannot_tell"]), (16_000, [])])
def test_a_lead_that_ten_episodes_cannot_show_is_never_called_none(steps, expected):
    words = *DQN, f"trainer.total_steps={steps}", "trainer.eval_episodes=10", "trainer.update_every=16"
    assert list(diagnosis("faint", *words)) == expected


def test_greedy_play_far_below_training_with_its_small_numbers():
    message = diagnosis("blind", *PPO, "agent.entropy_coef=1")["greedy_lags"]
    assert "it scores 0.001, where recent training episodes average 0.00" in message


def test_still_improving():
    assert list(diagnosis("match", *DQN, "agent.epsilon.steps=null", "trainer.total_steps=4000")) == ["still_improving"]


def test_diagnosing_changes_no_weight():
    words = *SMALL, "env.kwargs.kind=noise", *DQN, "agent.noisy=true"
    runs = [rltrain.train(*words, word).run_dir for word in ("trainer.eval_every=200", "trainer.eval_episodes=0")]
    assert same_tensors(*runs)
