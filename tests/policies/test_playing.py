import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import rltrain
from rltrain import UsageError
from tests.helpers import AGENTS, tiny

PAID = "env=tests.tasks:Paid-v0", "env.kwargs.pay=0.25", "agent.gamma=0.5", "trainer.eval_every=0"


def observations(run_dir, count):
    env = rltrain.load_env(run_dir)
    return env, [env.reset(seed=seed)[0] for seed in range(count)]


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_samples_acts_in_batches_and_has_values(agent):
    run_dir = rltrain.train(*tiny(agent), "trainer.total_steps=48", "trainer.schedule_steps=9999").run_dir
    env, batch = observations(run_dir, 5)
    policy = rltrain.load_policy(run_dir, seed=0)
    singly = []
    for observation in batch:
        policy.reset()
        values = policy.values(observation)
        singly.append(policy.act(observation))
        assert np.isfinite(values).all()
        if agent == "mmd":  # Its values only tilt a prior.
            assert policy.probabilities(observation).argmax() == singly[-1]
        else:
            assert np.ndim(values) == 0 or values.argmax() == singly[-1]
    policy.reset()
    np.testing.assert_allclose(policy.act_batch(np.array(batch)), singly, atol=1e-5)
    drawn = []
    for _ in range(60):
        policy.reset()
        drawn.append(policy.act(batch[0], sample=True))
    assert all(map(env.action_space.contains, drawn))
    assert len(np.unique(drawn)) > 1
    policy.reset()
    best = rltrain.load_policy(run_dir, best=True)
    np.testing.assert_allclose(best.values(batch[0]), policy.values(batch[0]))


@pytest.mark.parametrize(
    "words",
    [
        [*tiny("dqn"), "agent.reward_scale=4", "agent.tau=0.2"],
        [*tiny("dqn"), "agent.tau=0.2"],
        [*tiny("ppo"), "agent.epochs=4"],
        [*tiny("ppo"), "agent.normalize_rewards=true", "agent.epochs=4"],
    ],
)
def test_values_are_in_the_envs_units(words):
    """A pay of 0.25 at every step, discounted by a half, is worth 0.5."""
    run_dir = rltrain.train(
        *words, *PAID, "agent.lr=0.02", "trainer.total_steps=1200", "trainer.snapshot_every=0"
    ).run_dir
    (observation,) = observations(run_dir, 1)[1]
    for path, best in [(run_dir, False), (run_dir, True), (max(run_dir.glob("snapshots/*")), True)]:
        assert np.max(rltrain.load_policy(path, best=best).values(observation)) == pytest.approx(0.5, rel=0.15)


@pytest.mark.parametrize("agent", ["ppo", "sac"])
def test_probabilities_are_those_of_sampling_and_obey_the_mask(agent):
    run_dir = rltrain.train(*tiny(agent, "Taxi-v4"), "agent.lr=0.05").run_dir
    policy, mask = rltrain.load_policy(run_dir, seed=0), np.array([1, 0, 1, 1, 0, 0])
    probabilities = policy.probabilities(7, mask)
    drawn = policy.act_batch([7] * 2000, [mask] * 2000, sample=True)
    np.testing.assert_allclose(np.bincount(drawn, minlength=6) / 2000, probabilities, atol=0.04)
    assert (probabilities > 0).tolist() == mask.astype(bool).tolist()
    assert probabilities.argmax() == policy.act(7, mask)
    assert np.shape(policy.values(7, mask)) == ((6,) if agent == "sac" else ())


def test_a_vector_envs_nested_batch():
    words = "env.kwargs.observations=nested", "env.kwargs.actions=mixed"
    run_dir = rltrain.train(*tiny("sac", "tests.tasks:Spaced-v0", steps=30), *words).run_dir
    env, rows = observations(run_dir, 3)
    policy = rltrain.load_policy(run_dir)
    batch, _ = gym.vector.SyncVectorEnv([lambda: rltrain.load_env(run_dir)] * 3).reset(seed=0)
    assert data_equivalence(policy.act_batch(batch), policy.act_batch(rows))
    assert all(map(env.action_space.contains, policy.act_batch(batch)))


def test_a_recurrent_batch_forgets_only_the_rows_that_are_reset():
    run_dir = rltrain.train(*tiny("ppo_lstm", "Pendulum-v1")).run_dir
    policy, batch = rltrain.load_policy(run_dir), observations(run_dir, 2)[1]
    first = policy.act_batch(batch)
    policy.reset([True, False])
    assert (policy.act_batch(batch) == first).ravel().tolist() == [True, False]
    with pytest.raises(UsageError, match=r"Call reset\(\)"):
        policy.act(batch[0])


def test_mistakes():
    policy = rltrain.load_policy(rltrain.train(*tiny(steps=30)).run_dir)
    for call, message in [
        (lambda: policy.probabilities(np.zeros(4)), "no probabilities"),
        (lambda: policy.act(np.zeros((2, 4))), r"shape \(2, 4\)"),
        (lambda: policy.act_batch(np.zeros(4)), "its space has shape"),
        (lambda: policy.act_batch([]), "at least one"),
        (lambda: policy.act_batch(np.zeros((2, 4)), [[1, 1]]), "1 action masks for 2"),
    ]:
        with pytest.raises(UsageError, match=message):
            call()
