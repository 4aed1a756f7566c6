"""The losses of BC and IQL, with linear networks."""

import math

import pytest

from rltrain.types import Clock
from tests.helpers import REALS, batch_of, make_agent, set_linear

LINEAR = ("network.hidden=[]", "agent.optimizer=sgd", "agent.clip_norm=null")


def test_bc_takes_the_likelihood_of_a_choice():
    agent = make_agent("agent=bc", *LINEAR, "agent.lr=0.1", size=1)
    set_linear(agent.policy.nets[0].output, [[0.0], [math.log(3)]])
    update = agent.update(batch_of([[1]], [0], [0], [0], [[0]]), Clock())
    assert update.metrics["loss"] == pytest.approx(-math.log(0.25))
    assert agent.policy.nets[0].output.bias.tolist() == pytest.approx([0.075, -0.075])


def test_bc_takes_the_squared_error_of_an_amount():
    agent = make_agent("agent=bc", *LINEAR, "agent.lr=0.1", actions=REALS, size=1)
    set_linear(agent.policy.nets[0].output, [[0.1]])
    assert agent.update(batch_of([[2]], [0.5], [0], [0], [[0]]), Clock()).metrics["loss"] == pytest.approx(0.5 * 0.09)
    assert agent.policy.nets[0].output.weight.item() == pytest.approx(0.1 + 0.1 * 0.3 * 2)


@pytest.mark.parametrize(
    ("value", "side", "weight"), [(7.5, 0.7, math.exp(1.5)), (9, 0.3, math.exp(-3)), (1, 0.7, 100)]
)
def test_iql_losses(value, side, weight):
    agent = make_agent("agent=iql", *LINEAR, "agent.lr=1e-30", "agent.tau=0.5", actions=REALS, size=1)
    for nets, weights in [(agent.critics, [[1.0, 2], [3, 4]]), (agent.critic_target.network, [[10.0, 1], [5, 6]])]:
        for net, own in zip(nets, weights, strict=True):
            set_linear(net.output, [own])
    set_linear(agent.state_value.output, [[float(value)]])
    set_linear(agent.policy.nets[0].output, [[0.1]])
    metrics = agent.update(batch_of([[1]], [0.5], [3], [0.5], [[2]]), Clock()).metrics
    target = 3 + 0.5 * 2 * value  # The critics say 2 and 5, and the lower of their targets 8.
    expected = {
        "value_loss": side * (8 - value) ** 2,
        "critic_loss": (target - 2) ** 2 + (target - 5) ** 2,
        "actor_loss": weight * 0.5 * 0.4**2,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert agent.critic_target.network[0].output.weight.tolist() == [[5.5, 1.5]]
