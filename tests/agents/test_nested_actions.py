"""Actions that mix choices and amounts."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rltrain
from rltrain.spaces.actions import actions_of
from rltrain.types import Clock
from tests.helpers import CHOICES, batch_of, make_agent, set_linear

SMALL = ("network.hidden=[32]", "agent.lr=0.01", "env=tests.tasks:Order", "compile=false", "trainer.eval_episodes=1")
QUICK = {
    "ppo": ("buffer.rollout_steps=16", "trainer.total_steps=5120", "agent.epochs=4"),
    "sac": ("trainer.warmup_steps=300", "trainer.total_steps=900", "agent.batch_size=64"),
}


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("agent", QUICK)
def test_learns_the_best_order(agent, masked):
    run_dir = rltrain.train(f"agent={agent}", *SMALL, *QUICK[agent], f"env.kwargs.masked={masked}").run_dir
    policy = rltrain.load_policy(run_dir)
    for side, mode in {-1: 0, 1: 1 if masked else 2}.items():
        action = policy.act([side], action_mask={"more": ([1, 1, 0], None)} if masked else None)
        assert (action["more"][0], action["more"][1].tolist()) == (mode, [1, 0])
        assert action["litres"] == pytest.approx([50 + 20 * side], abs=7)


def test_ppos_distribution_is_the_product_of_its_parts():
    actions = actions_of(spaces.Tuple([spaces.Box(-1, 1, (1,)), spaces.Discrete(2)]))
    distribution = make_agent("agent=ppo", "agent.initial_std=2", actions=actions).policy.distribution
    outputs, action = torch.tensor([[0.0, math.log(3), 0.5]]), torch.tensor([[1.0, 2.5]])
    log_prob, entropy = distribution.log_prob_and_entropy(outputs, None, action)
    assert log_prob.item() == pytest.approx(math.log(0.75) - 0.5 - math.log(2 * math.sqrt(2 * math.pi)))
    choice_entropy = -0.25 * math.log(0.25) - 0.75 * math.log(0.75)
    assert entropy.item() == pytest.approx(choice_entropy + 0.5 + math.log(2 * math.sqrt(2 * math.pi)))


def choosing():
    """The critic values the options at 1 and 5, and its target at 10 and 20. The actor picks them 1 : 3."""
    words = "agent=sac", "network.hidden=[]", "agent.optimizer=sgd", "agent.twin_critics=false", "agent.critic_lr=1e-30"
    agent = make_agent(*words, "agent.lr=0.1", "agent.temperature=0.5", actions=CHOICES, size=1)
    set_linear(agent.critics[0].output, [[0.0, 1, 5]])
    set_linear(agent.critic_target.network[0].output, [[0.0, 10, 20]])
    set_linear(agent.policy.net.output, [[0.0], [0.0]], bias=[0.0, math.log(3)])
    return agent


def test_sacs_target_takes_only_a_legal_next_choice():
    update = choosing().update(batch_of([[0]], [1], [3], [0.5], [[0]], next_mask=[[1, 0]]), Clock())
    assert update.errors.item() == pytest.approx(3 + 0.5 * 10 - 5)


def test_sacs_gradient_for_a_choice_is_on_average_the_exact_one():
    agent, count = choosing(), 20_000
    metrics = agent.update(batch_of(*([value] * count for value in ([0], 1, 0, 0, [0]))), Clock()).metrics
    # The objective is sum p (Q - alpha log p). Its slope in the second logit is p1 p2 (Q2 - Q1 - alpha log 3).
    slope = 0.25 * 0.75 * (4 - 0.5 * math.log(3))
    assert agent.policy.net.output.bias.tolist() == pytest.approx([-0.1 * slope, math.log(3) + 0.1 * slope], abs=2e-3)
    entropy = -0.25 * math.log(0.25) - 0.75 * math.log(0.75)
    assert metrics["choice_entropy"] == pytest.approx(entropy)
    assert agent.alpha().item() == pytest.approx(0.5 * np.exp(-0.1 * (entropy - 0.2 * math.log(2))))
