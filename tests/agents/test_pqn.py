"""With no hidden layer, action 0 is worth the observation and action 1 twice that."""

import numpy as np
import pytest

from rltrain.types import Clock, Observation, Step
from tests.helpers import make_agent, set_linear

FLAGS = np.array([[False, False, True, False], [False, True, True, False]])[..., None]


def linear(*words):
    agent = make_agent("agent=pqn", "network.hidden=[]", "agent.gamma=0.5", "agent.q_lambda=0.5", *words, size=1)
    set_linear(agent.policy.net.output, [[1.0], [2.0]])
    return agent


def rollout(mask=None):
    """Step 0 goes on, step 1 is truncated in state 8, step 2 terminates, and step 3 meets the rollout's end."""
    masks = None if mask is None else np.tile(np.array(mask, bool), (4, 1, 1))
    obs, after = (Observation((np.float32(states)[:, None, None],), masks) for states in ([1, 2, 3, 4], [2, 8, 99, 6]))
    return Step(obs, np.zeros((4, 1, 1), int), np.ones((4, 1), np.float32), *FLAGS, after)


@pytest.mark.parametrize(
    ("mask", "targets"),
    [(None, [1 + 0.5 * (0.5 * 4 + 0.5 * 9), 9, 1, 7]), ([1, 0], [1 + 0.5 * (0.5 * 2 + 0.5 * 5), 5, 1, 4])],
)
def test_the_target_is_the_lambda_return_of_the_best_legal_action(mask, targets):
    assert linear()._rows(rollout(mask)).target.tolist() == targets


def test_the_step_moves_only_the_taken_action():
    agent = linear("agent.epochs=1", "agent.optimizer=sgd", "agent.lr=0.1", "agent.clip_norm=null")
    errors = np.array([4.25, 9, 1, 7]) - [1, 2, 3, 4]
    assert agent.update(rollout(), Clock()).metrics["loss"] == pytest.approx(0.5 * np.mean(errors**2))
    moved = 0.1 * np.mean(errors * [1, 2, 3, 4])
    assert agent.policy.net.output.weight.flatten().tolist() == pytest.approx([1 + moved, 2])
