import numpy as np
import pytest
import torch

import rltrain
from rltrain.networks import Net
from rltrain.optimizers import Optimizer, Target
from rltrain.randomness import seeds
from tests.helpers import summary, table, tiny


@pytest.mark.parametrize("agent", ["rainbow", "drqn", "sac", "ppo_lstm"])
def test_a_loaded_policy_repeats_its_evaluation(agent):
    words = "trainer.eval_episodes=1", "agent.normalize_observations=true", "env.max_episode_steps=60"
    run_dir = rltrain.train(*tiny(agent), *words).run_dir
    means = {row["step"]: row["return_mean"] for row in table(run_dir, "evaluations.csv")}
    for last, expected in [(True, means[max(means)]), (False, means[summary(run_dir)["chosen"]["step"]])]:
        policy, env = rltrain.load_policy(run_dir, last=last), rltrain.load_env(run_dir)
        for _ in range(2):
            observation, _ = env.reset(seed=seeds.integer(0, seeds.Stream.EVALUATION_EPISODES, 0))
            policy.reset()
            total, done = 0, False
            while not done:
                observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
                total, done = total + reward, terminated or truncated
            assert total == pytest.approx(expected)


@pytest.mark.parametrize(("agent", "networks"), [("rainbow", 1), ("sac", 1), ("td3", 1), ("ppo", 1), ("ppo_lstm", 2)])
def test_loading_a_policy_builds_no_optimizer_target_or_unused_critic(agent, networks, monkeypatch):
    unaveraged = ["agent.average_rate=null"] if agent == "rainbow" else []  # An average is played, and so is built.
    run_dir, built = rltrain.train(*tiny(agent, steps=30), *unaveraged).run_dir, []
    for kind in (Net, Optimizer, Target):

        def noting(self, *arguments, original=kind.__init__, **keywords):
            built.append(type(self))
            original(self, *arguments, **keywords)

        monkeypatch.setattr(kind, "__init__", noting)
    rltrain.load_policy(run_dir)
    assert built == [Net] * networks


def test_any_discrete_policy_takes_a_mask():
    policy, observation = rltrain.load_policy(rltrain.train(*tiny()).run_dir), np.zeros(4)
    assert [policy.act(observation, action_mask=mask) for mask in ([1, 0], [0, 1])] == [0, 1]
    for mask, message in [([0, 0], "no legal action"), ([1, 1, 1], "3 entries")]:
        with pytest.raises(ValueError, match=message):
            policy.act(observation, action_mask=mask)


def test_a_policy_trained_with_masks_asks_for_them():
    policy = rltrain.load_policy(rltrain.train(*tiny(env="Taxi-v4")).run_dir)
    with pytest.raises(rltrain.UsageError, match="action_mask="):
        policy.act(0)


def test_training_leaves_torchs_global_state_alone():
    state = torch.get_rng_state()
    rltrain.train(*tiny(), "trainer.threads=2")
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == 1
