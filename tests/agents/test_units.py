"""With a general preset or `agent=auto`, the env's units do not matter."""

import numpy as np
import pytest
import torch

import rltrain
from rltrain.types import Clock, Observation, Step
from tests.helpers import AGENTS, events, make_agent, make_trainer, tensors, tiny
from tests.tasks import Witness

WITNESS = "trainer.callbacks=[{_target_:tests.tasks.Witness}]"


def in_units(reward, observations):
    return f"env.wrappers=[{{_target_:tests.tasks.InUnits,reward:{reward},observations:{observations}}}]"


@pytest.mark.parametrize("agent", [*AGENTS, "auto", "frugal"])
def test_powers_of_two_change_no_action(agent):
    found = []
    for reward, observations in [(0, [0]), (-20, [20, -20, 3, -7]), (20, [-20, 20, -11, 0])]:
        result = rltrain.train(*tiny(agent), "agent.lr=0.02", WITNESS, in_units(reward, observations))
        actions = np.array([step.action for step in Witness.seen]).tolist()
        found.append((actions, result.summary["return_mean"] / 2.0**reward))
        assert result.summary["updates"] > 3
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize(
    ("agent", "tags"),
    [("dqn", "q_mean td_error"), ("rainbow", "q_mean"), ("sac", "q1_mean q2_std td_error"), ("ppo", "value_mean")],
)
def test_logged_values_are_in_the_envs_units(agent, tags):
    small, large = (events(rltrain.train(*tiny(agent), in_units(power, [0])).run_dir) for power in (0, 10))
    for tag in tags.split():
        assert large[f"train/{tag}"][-1][1] == pytest.approx(1024 * small[f"train/{tag}"][-1][1])
        assert small[f"train/{tag}"][-1][1] != 0


@pytest.mark.parametrize("agent", ["dqn", "rainbow"])
def test_a_value_is_learned_in_the_envs_units(agent):
    words = "env=tests.tasks:Paid-v0", "env.kwargs.pay=1e-4", "env.max_episode_steps=3", "agent.gamma=0.9"
    quick = (
        "network.hidden=[16]",
        "trainer.warmup_steps=50",
        "trainer.total_steps=900",
        "agent.tau=0.5",
        "agent.lr=0.01",
    )
    run_dir = rltrain.train(f"agent={agent}", *words, *quick).run_dir
    assert events(run_dir)["train/q_mean"][-1][1] == pytest.approx(1e-3, rel=0.05)


def test_the_buffer_keeps_raw_rewards_and_the_snapshot_the_scale():
    with make_trainer(*tiny("sac")) as trainer:
        step = trainer.collector.collect(Clock()).step
        assert trainer.learner.agent.units.observe(step, Clock()).reward == step.reward
    assert "return_scale._extra_state" in tensors(rltrain.train(*tiny("sac")).run_dir)


def test_an_element_that_is_constant_at_first_reads_as_zero_until_it_varies():
    agent = make_agent("agent.normalize_observations=auto")

    def see(*rows):
        obs, flags = Observation((np.float32(rows),)), np.zeros(len(rows), bool)
        agent.units.observe(Step(obs, None, np.zeros(len(rows)), flags, flags, obs), Clock())
        return agent.policy.featurizer((torch.tensor([[3e-9, 301.0]]),))[0][0].tolist()

    assert see([0, 300], [2e-9, 300]) == pytest.approx([2, 0], abs=1e-5)
    assert see([0, 302], [2e-9, 302]) == pytest.approx([2, 0], abs=1e-5)
    assert agent.policy.featurizer((torch.tensor([[0, 303.0]]),))[0][0, 1].item() == pytest.approx(2)


def test_forgetting_weighs_each_step_by_a_power_of_its_number():
    agent = make_agent("agent.normalize_observations=auto", "agent.scale_rewards=true", "agent.forgetting=2")
    rows, ended = np.random.default_rng(0).normal(size=(3000, 1, 2)).cumsum(0), np.ones(1, bool)
    for steps, row in enumerate(rows):
        obs = Observation((row,))
        over = ended & (steps % 100 == 99)
        agent.units.observe(Step(obs, None, np.array([float(steps < 200)]), over, over, obs), Clock(steps=steps))
    weights = (np.arange(3000) + 1001.0) ** 2
    mean = np.average(rows[:, 0], 0, weights)
    assert agent.moments.mean == pytest.approx(mean)
    assert agent.moments.std == pytest.approx(np.average((rows[:, 0] - mean) ** 2, 0, weights) ** 0.5)
    largest_return = (1 - agent.gamma**100) / (1 - agent.gamma)  # Of the second episode, which ended at step 199.
    assert agent.return_scale.factor == pytest.approx(4 / (largest_return * weights[200] / weights[-1]), rel=0.01)


def test_each_channel_of_an_image_in_units_is_normalized():
    words = "env=tests.tasks:Spaced-v0", "env.kwargs.observations=kelvin", WITNESS
    featurizer = rltrain.load_policy(rltrain.train(*tiny("dqn"), *words).run_dir)._actor.policy.featurizer
    (images,) = featurizer((torch.tensor(np.concatenate([step.obs.leaves[0] for step in Witness.seen])),))
    assert images.mean((0, 2, 3)).tolist() == pytest.approx([0, 0], abs=0.05)
    assert images.std((0, 2, 3)).tolist() == pytest.approx([1, 1], abs=0.05)
