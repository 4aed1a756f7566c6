import numpy as np
import pytest

import rltrain
from rltrain import UsageError
from rltrain.agents.parts.counted_model import CountedModel
from rltrain.cli import main
from tests.helpers import check_exact

TABLE = "agent=table", "buffer.rollout_steps=16", "trainer.eval_episodes=3"


def test_sure_outcomes_give_the_exact_values():
    """In state 0, action 0 ends it for 1 and action 1 leads to state 1, whose actions end it for 4 and 2."""
    model = CountedModel(states=2, actions=2, gamma=0.5)
    state, action, reward, following = np.array([[0, 0, 1, -1], [0, 1, 0, 1], [1, 0, 4, -1], [1, 1, 2, -1]] * 3).T
    model.add(state, action, reward, following, None)
    for _ in range(3):
        model.plan()
    assert model.outlook[0] == pytest.approx(np.array([[1, 2], [4, 2]]))


def test_luck_is_not_taken_for_an_actions_effect():
    rng = np.random.default_rng(0)
    model = CountedModel(states=50, actions=10, gamma=1.0)
    state, action = np.divmod(np.arange(5000) % 500, 10)
    reward = rng.normal(size=5000)
    model.add(state, action, reward, np.full(5000, -1), None)
    model.plan()
    means = reward.reshape(10, 50, 10).mean(0)
    assert model.outlook[0].std(1).mean() < 0.3 * means.std(1).mean()


def test_it_crosses_a_lake_and_can_be_exported():
    words = "env=FrozenLake-v1", "env.kwargs.is_slippery=false", "trainer.total_steps=4096", "agent.gamma=0.5"
    result = rltrain.train(*TABLE, *words, "run_dir=run")
    assert result.summary["return_mean"] == 1
    assert rltrain.load_policy("run").values(0).max() == pytest.approx(0.5**5, rel=0.01)
    pytest.importorskip("onnxruntime")
    assert main(["export", "run"]) == 0


def test_it_resumes_exactly_with_masks(monkeypatch):
    words = [*TABLE, "env=Taxi-v4", "trainer.total_steps=640", "env.max_episode_steps=30", "trainer.eval_every=256"]
    check_exact(monkeypatch, words, stops=[40, 256, 500])


def test_it_refuses_numbers():
    with pytest.raises(UsageError, match="needs one Discrete observation"):
        rltrain.train(*TABLE, "env=CartPole-v1")
