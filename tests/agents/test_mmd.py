import numpy as np
import pytest
import torch

from rltrain.agents.mmd import RARE
from rltrain.agents.on_policy import Minibatch
from rltrain.types import Observation
from tests.helpers import make_agent, set_linear

OBS = Observation((torch.zeros(1, 2),))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def agent_with(*words):
    """Its prior's logits are 0 and 1, and its values 3 and 1. Its average's are all 0."""
    agent = make_agent("agent=mmd", "network.hidden=[]", "agent.entropy_coef=0.5", "agent.inertia=1.5", *words)
    set_linear(agent.policy.net.output, np.zeros((5, 2)), [0, 1, 1, -1, 2])
    set_linear(agent.policy.played.output, np.zeros((5, 2)))
    return agent


def test_the_aim_is_the_tilted_prior_pulled_toward_the_average():
    aim, value = agent_with("agent.pull=0.2").aim_and_value(OBS, None)
    lead = (1.5 * (0 - 1) + 3 - 1) / (1.5 + 0.5)
    assert aim[0, 0].item() == pytest.approx(sigmoid(0.8 * lead))
    assert value.item() == pytest.approx(1 + 2 * sigmoid(lead))


def test_an_illegal_action_has_no_part_in_the_aim_or_the_value():
    aim, value = agent_with().aim_and_value(OBS._replace(mask=torch.tensor([[False, True]])), None)
    assert (aim.tolist(), value.tolist()) == ([[0, 1]], [1])


def test_the_losses():
    one, aim = torch.ones(1), torch.tensor([[0.25, 0.75]])
    batch = Minibatch(
        OBS, torch.tensor([[0]]), aim, value=9 * one, advantage=9 * one, target=5 * one, first=one, share=one
    )
    (metrics,) = agent_with("agent.pull=0.25").gradient_step(batch, torch.tensor(0.0))
    log_prior = np.log([sigmoid(-1), sigmoid(1)])
    cross_entropy = -log_prior @ [0.25, 0.75]
    residual = (5 - 3) * 0.25 / (0.25 + RARE)
    actor = cross_entropy - 0.75 / 1.5 * residual * (log_prior[0] + cross_entropy)
    assert metrics[:4].tolist() == pytest.approx([actor + 0.25 * 4, actor, 4, 3], abs=1e-5)
