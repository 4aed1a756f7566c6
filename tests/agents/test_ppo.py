import math

import numpy as np
import pytest

import rltrain
from rltrain.agents.on_policy import Minibatch, shuffled_minibatches
from rltrain.types import Clock, Observation, Step
from tests.helpers import events, make_agent, make_trainer, same_tensors, set_linear, tensors, tiny
from tests.tasks import Aim


def linear(*words):
    """Action 1 has chance 0.75 everywhere, and the value is the observation."""
    agent = make_agent("agent=ppo", "network.hidden=[]", *words, size=1)
    set_linear(agent.policy.nets[0].output, [[0.0], [0.0]], [0, math.log(3)])
    set_linear(agent.policy.nets[1].output, [[1.0]])
    return agent


def observations(values):
    return Observation((np.array(values, np.float32)[..., None],))


@pytest.mark.parametrize(
    ("words", "actor_loss", "critic_loss"),
    [
        (["agent.normalize_advantages=false"], -(1.2 * 4 + 0.5 * 2) / 2, (4 + 1) / 2),
        ([], -(1.2 * 1 + 0.8 * -1) / 2, (4 + 1) / 2),
        (["agent.value_clip=0.25"], -(1.2 * 1 + 0.8 * -1) / 2, (2.75**2 + 1) / 2),
    ],
)
def test_losses(words, actor_loss, critic_loss):
    """The ratios are 1.5 and 0.5. The third row is padding."""
    columns = np.log([0.5, 0.5, 1e-30]), [0.0, 2, 9], [4.0, 2, 99], [3.0, 1, 99], [False] * 3, [0.5, 0.5, 0]
    batch = Minibatch(observations([1, 2, 3]), np.array([[1], [0], [0]]), *map(np.array, columns))
    entropy, kl = 0.562335, (0.5 - math.log(1.5) - 0.5 - math.log(0.5)) / 2
    expected = [actor_loss + 0.5 * critic_loss - 0.1 * entropy, actor_loss, critic_loss, entropy, kl, 1]
    assert linear(*words).learn(batch, 1e-3, 0.2, 0.1)[0][:6] == pytest.approx(expected, rel=1e-5)


def test_advantages_bootstrap_from_the_true_last_observation():
    """Step 0 goes on, step 1 is truncated in state 8, step 2 terminates, and step 3 meets the rollout's end."""
    flags = np.array([[False, False, True, False], [False, True, True, False]])[..., None]
    obs, after = observations([[1], [2], [3], [4]]), observations([[2], [8], [99], [6]])
    rollout = Step(obs, np.zeros((4, 1, 1), int), np.ones((4, 1), np.float32), *flags, after)
    rows = linear("agent.gamma=0.5", "agent.gae_lambda=0.5")._rows(rollout)
    assert rows.advantage.tolist() == [1 + 0.25 * 3, 3, -2, 0]
    assert rows.target.tolist() == [2.75, 5, 1, 4]
    assert rows.first.tolist() == [True, False, True, True]


@pytest.mark.parametrize(("shape", "batch_size", "length"), [((65, 1), 64, 1), ((7, 3), 6, 3), ((2, 2), 8, 4)])
def test_an_epoch_has_each_row_once_in_time_order(shape, batch_size, length):
    indices = shuffled_minibatches(shape, batch_size, length, np.random.default_rng(0))
    assert sorted(indices[indices >= 0]) == list(range(math.prod(shape)))
    sequences = indices.reshape(len(indices), length, -1)
    assert (np.diff(sequences, axis=1)[sequences[:, 1:] >= 0] == shape[1]).all()


def test_a_minibatch_of_one_stays_finite():
    words = "env.num_envs=1", "buffer.rollout_steps=65", "agent.batch_size=64"
    result = rltrain.train(*tiny("ppo", steps=130), *words)
    assert result.summary["updates"] == 2
    assert all(tensor.isfinite().all() for tensor in tensors(result.run_dir).values())


@pytest.mark.parametrize(("target_kl", "steps"), [("null", 8), ("1e-9", 2)])
def test_target_kl_ends_the_update(target_kl, steps):
    run_dir = rltrain.train(
        *tiny("ppo", steps=28), "agent.lr=0.05", "agent.lr_schedule=constant", f"agent.target_kl={target_kl}"
    ).run_dir
    assert events(run_dir)["train/gradient_steps"] == [(28, steps)]


@pytest.mark.parametrize("words", [[], ["agent.shared_torso=true", "network.memory=gru"]])
def test_unrolled_sequences_repeat_the_acting_policy(words):
    """With weights that do not move, the ratio is 1 only if states are stored, restarted and reset correctly."""
    with make_trainer(*tiny("ppo_lstm"), "env.max_episode_steps=5", "agent.lr=1e-30", *words) as trainer:
        trainer.learner.agent.optimizer.weights.mul_(10)
        while not trainer.learner.buffer.ready:
            trainer.learner.buffer.add(trainer.collector.collect(Clock()).step)
        rollout = trainer.learner.buffer.sample(Clock())
        assert not rollout.obs.memory[[0, 5, 10]].any()
        assert rollout.obs.memory[[1, 6, 11]].any(-1).all()
        assert trainer.learner.agent.update(rollout, Clock()).metrics["kl"] < 1e-9


def test_normalize_rewards_is_another_name_for_scale_rewards():
    words = *tiny("ppo"), "agent.scale_rewards=false"
    plain, scaled, normalized = (
        rltrain.train(*words, word).run_dir
        for word in ("seed=0", "agent.scale_rewards=true", "agent.normalize_rewards=true")
    )
    assert same_tensors(scaled, normalized)
    assert not same_tensors(scaled, plain)


QUICK = (
    "agent=ppo",
    "preset=none",
    "agent.lr=0.01",
    "agent.epochs=4",
    "buffer.rollout_steps=16",
    "network.hidden=[16]",
)


@pytest.mark.parametrize("words", [[], ["agent.shared_torso=true", "agent.advantages=each_epoch"]])
def test_learns_a_chain(words):
    assert (
        rltrain.train(*QUICK, *words, "env=tests.tasks:Chain-v0", "trainer.total_steps=3000").summary["return_mean"]
        == 1
    )


def test_learns_where_to_aim():
    words = "env=tests.tasks:Aim-v0", "trainer.total_steps=6000", "agent.lr_schedule=linear", "agent.initial_std=0.5"
    policy = rltrain.load_policy(rltrain.train(*QUICK, *words).run_dir)
    for side, best in Aim.BEST.items():
        assert (policy.act([side]) - best) / [2, 0.5] == pytest.approx([0, 0], abs=0.1)
