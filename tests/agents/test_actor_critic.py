"""SAC and the DDPG family, with linear networks whose losses can be worked out by hand."""

import math

import numpy as np
import pytest
import torch

import rltrain
from rltrain.types import Clock, Observation
from tests.helpers import AVERAGED, REALS, batch_of, make_agent, make_trainer, set_linear, tensors, tiny
from tests.tasks import Aim

LINEAR = ("network.hidden=[]", "agent.optimizer=sgd", "agent.lr=0.1")
BATCH = batch_of([[1]], [0.5], [3], [0.5], [[2]], weight=[0.5])
FROZEN_CRITICS = "agent.critic_lr=1e-30"


def linear(*words, noise=0.0):
    """The critics are s + 2a and 3s + 4a. Their targets are 10s + a and 5s + 6a. The actor's mean is 0.1s."""
    agent = make_agent(*LINEAR, *words, actions=REALS, size=1)
    agent.normal = lambda *shape: np.full(shape, noise, np.float32)
    for nets, weights in [(agent.critics, [[1.0, 2], [3, 4]]), (agent.critic_target.network, [[10.0, 1], [5, 6]])]:
        for net, weight in zip(nets, weights, strict=False):
            set_linear(net.output, [weight])
    set_linear(agent.policy.net.output, [[0.1], [0.0]][: agent.policy.net.output.out_features])
    if hasattr(agent, "actor_target"):
        set_linear(agent.actor_target.network.output, [[-0.3]])
    return agent


def log_density(mean, std=0.8, noise=1.0):
    return -0.5 * noise**2 - math.log(std * math.sqrt(2 * math.pi) * (1 - math.tanh(mean + std * noise) ** 2))


@pytest.mark.parametrize("learned", [True, False])
def test_sac_losses(learned):
    agent = linear(
        "agent=sac", FROZEN_CRITICS, f"agent.learn_temperature={learned}", "agent.temperature_lr=0.5", noise=1
    )
    update = agent.update(BATCH, Clock())
    target = 3 + 0.5 * (5 * 2 + 6 * math.tanh(0.2 + 0.8) - 0.2 * log_density(0.2))
    entropy = -log_density(0.1)
    expected = {
        "critic_loss": 0.5 * ((target - 2) ** 2 + (target - 5) ** 2),
        "actor_loss": -0.2 * entropy - (1 + 2 * math.tanh(0.1 + 0.8)),
        "entropy": entropy,
        "temperature": 0.2,
        "q1_mean": 2,
        "q2_mean": 5,
        "q_difference": 3,
    }
    assert {name: update.metrics[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert update.errors.item() == pytest.approx(target - 3.5)
    # The entropy is above its target of -1, so the temperature falls.
    assert agent.alpha().item() == pytest.approx(0.2 * math.exp(-0.5 * (entropy + 1)) if learned else 0.2, rel=1e-5)


def test_ddpg_losses_and_steps():
    agent = linear("agent=ddpg", "agent.tau=0.5", FROZEN_CRITICS)
    update = agent.update(BATCH, Clock())
    assert update.metrics["critic_loss"] == pytest.approx(0.5 * (3 + 0.5 * (20 + math.tanh(-0.6)) - 2) ** 2)
    assert update.metrics["actor_loss"] == pytest.approx(-(1 + 2 * math.tanh(0.1)))
    weight = 0.1 + 0.1 * 2 * (1 - math.tanh(0.1) ** 2)
    assert agent.policy.net.output.weight.item() == pytest.approx(weight)
    assert agent.actor_target.network.output.weight.item() == pytest.approx((weight - 0.3) / 2, rel=1e-5)
    assert agent.critic_target.network[0].output.weight.tolist() == [[5.5, 1.5]]


@pytest.mark.parametrize("start", [0.1, 20.0])
def test_the_saturation_penalty_reaches_an_action_that_the_critic_cannot(start):
    agent = linear("agent=ddpg", "agent.saturation_penalty=0.25", FROZEN_CRITICS)
    set_linear(agent.policy.net.output, [[start]])
    loss = agent.update(BATCH, Clock()).metrics["actor_loss"]
    assert loss == pytest.approx(-(1 + 2 * math.tanh(start)) + 0.25 * start**2)
    weight = start + 0.1 * (2 * (1 - math.tanh(start) ** 2) - 0.5 * start)
    assert agent.policy.net.output.weight.item() == pytest.approx(weight)


@pytest.mark.parametrize(("noise", "added"), [(1, 0.2), (9, 0.5), (-9, -1 - math.tanh(-0.6))])
def test_td3_smooths_and_clips_the_target_action(noise, added):
    target = 3 + 0.5 * (10 + 6 * (math.tanh(-0.6) + added))
    loss = linear("agent=td3", noise=noise).update(BATCH, Clock()).metrics["critic_loss"]
    assert loss == pytest.approx(0.5 * ((target - 2) ** 2 + (target - 5) ** 2))


def test_tqc_drops_the_highest_quantiles_of_all_critics_together():
    words = "agent=tqc", "agent.head.quantiles=2", "agent.dropped_quantiles=1", "agent.temperature=1e-30"
    agent = make_agent(*LINEAR, *words, FROZEN_CRITICS, actions=REALS, size=1)
    for nets, quantiles in [(agent.critics, [[4, 8], [0, 6]]), (agent.critic_target.network, [[2, 4], [9, 30]])]:
        for net, bias in zip(nets, quantiles, strict=True):
            set_linear(net.output, [[0.0, 0], [0, 0]], bias)
    metrics = agent.update(BATCH, Clock()).metrics
    # Of 2, 4, 9 and 30 the first two stay, so the targets are 4 and 5. The levels are 0.25 and 0.75.
    first = (0.25 * (0 + 0.5) + 0.25 * (3.5 + 2.5)) / 2
    second = (0.25 * (3.5 + 4.5) + 0.25 * (1.5 + 0.5)) / 2
    assert metrics["critic_loss"] == pytest.approx(0.5 * (first + second))
    assert metrics["actor_loss"] == pytest.approx(-(6 + 3) / 2)


def test_crossq_normalizes_both_halves_together_and_bootstraps_from_itself():
    words = "agent=crossq", "agent.twin_critics=false", "agent.temperature=1e-30", FROZEN_CRITICS
    agent = make_agent(*LINEAR, *words, actions=REALS, size=1)
    agent.normal = lambda *shape: np.zeros(shape, np.float32)
    set_linear(agent.policy.net.output, [[0.0], [0.0]])
    set_linear(agent.critics[0].output, [[1.0, 2]])
    # The states 1 and 2 have the mean 1.5 and variance 0.25. The actions 0.5 and 0 have 0.25 and 0.0625.
    q = -0.5 / math.sqrt(0.251) + 2 * 0.25 / math.sqrt(0.0635)
    metrics = agent.update(BATCH, Clock()).metrics
    assert agent.critic_target is None
    assert metrics["critic_loss"] == pytest.approx(0.5 * (3 + 0.5 * -q - q) ** 2, rel=1e-5)
    # The actor is judged by the running statistics, which have moved a hundredth of the way there, once.
    judged = (1 - 0.015) / math.sqrt(0.9925 + 0.001) + 2 * -0.0025 / math.sqrt(0.990625 + 0.001)
    assert metrics["actor_loss"] == pytest.approx(-judged, rel=1e-5)


@pytest.mark.parametrize("agent", ["sac", "td3"])
def test_only_the_critics_train_the_memory(agent):
    def moves(frozen):
        with make_trainer(*tiny(agent), "network.memory=gru", f"agent.{frozen}_lr=1e-30") as trainer:
            before = [weights.clone() for weights in trainer.learner.agent.policy.trunk.parameters()]
            while len(trainer.learner.buffer) < 20:
                trainer.learner.buffer.add(trainer.collector.collect(Clock()).step)
            trainer.learner.agent.update(trainer.learner.buffer.sample(Clock()), Clock())
            return not all(map(torch.allclose, before, trainer.learner.agent.policy.trunk.parameters()))

    assert (moves("actor"), moves("critic")) == (True, False)


def test_d3pg_losses():
    words = "agent=d3pg", "agent.head.atoms=2", "agent.head.v_min=0", "agent.head.v_max=8", FROZEN_CRITICS
    agent = make_agent(*LINEAR, *words, actions=REALS, size=1)
    set_linear(agent.critics[0].output, [[0.0, 0], [0, 2 * math.log(4)]])  # (0.2, 0.8) at action 0.5.
    set_linear(agent.critic_target.network[0].output, [[0.0, 0], [math.log(3) / 2, 0]])  # (0.25, 0.75) at state 2.
    set_linear(agent.policy.net.output, [[0.0]])
    update = agent.update(BATCH, Clock())
    # The returns 3 and 7 project to (0.25, 0.75).
    assert update.errors.item() == pytest.approx(0.25 * math.log(0.25 / 0.2) + 0.75 * math.log(0.75 / 0.8), rel=1e-4)
    assert update.metrics["actor_loss"] == pytest.approx(-4)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["agent=td3"], ["actor critic target", "critic"] * 2),
        (
            ["agent=sac", "agent.critic_updates=3"],
            ["actor critic target", *["critic target"] * 2, "actor critic target"],
        ),
        (["agent=sac", "agent.actor_updates=2"], ["actor critic target", "actor"] * 2),
    ],
)
def test_who_moves_in_each_update(words, expected):
    agent, moves = linear(*words), []
    parts = {"actor": agent.actor_optimizer, "critic": agent.critic_optimizer, "target": agent.critic_target}
    for updates in range(4):
        before = {name: part.weights.clone() for name, part in parts.items()}
        agent.update(BATCH, Clock(updates=updates))
        moves.append(" ".join(name for name, part in parts.items() if not torch.equal(part.weights, before[name])))
    assert moves == expected


def test_each_clip_norm_bounds_its_own_network():
    words = "agent.actor_clip_norm=0.01", "agent.critic_clip_norm=0.02", "agent.temperature_clip_norm=0.03"
    agent = linear("agent=sac", *words, noise=1)
    optimizers = agent.actor_optimizer, agent.critic_optimizer, agent.temperature_optimizer
    before = [optimizer.weights.clone() for optimizer in optimizers]
    agent.update(BATCH, Clock())
    moved = [(optimizer.weights - old).norm().item() for optimizer, old in zip(optimizers, before, strict=True)]
    assert moved == pytest.approx([0.001, 0.002, 0.003], rel=1e-3)


def test_exploration_noise_follows_its_schedule():
    agent = make_agent("agent=ddpg", "agent.noise.start=0.2", "agent.noise.end=0.05", actions=REALS, size=1)
    obs = Observation((np.zeros((2000, 1), np.float32),))
    spreads = [agent.act(obs, Clock(steps=steps, schedule_steps=10))[0].std() for steps in (0, 10)]
    assert spreads == pytest.approx([0.2, 0.05], rel=0.05)


SUPPORT = ("agent.head.v_min=-10", "agent.head.v_max=1", "agent.head.targets=hl_gauss")


@pytest.mark.parametrize(
    "words",
    [
        ("agent=sac", "agent.temperature=0.05"),
        ("agent=sac", "agent.temperature=0.05", "agent.state_dependent_std=false", "buffer=prioritized"),
        ("agent=tqc", "agent.temperature=0.05"),
        ("agent=crossq", "agent.temperature=0.05"),
        ("agent=ddpg",),
        ("agent=td3",),
        ("agent=d3pg", *SUPPORT),
        ("agent=d4pg", "trainer.actors=0", *SUPPORT),
    ],
    ids=" ".join,
)
def test_learns_where_to_aim(words):
    quick = "agent.lr=0.01", "agent.actor_lr=0.002", "agent.lr_schedule=linear", "agent.batch_size=64"
    small = "network.hidden=[32]", "network.activation=silu", "trainer.warmup_steps=300", "trainer.total_steps=1100"
    policy = rltrain.load_policy(rltrain.train(*words, *quick, *small, "env=tests.tasks:Aim-v0", "preset=none").run_dir)
    for side, best in Aim.BEST.items():
        assert (policy.act([side]) - best) / [2, 0.5] == pytest.approx([0, 0], abs=0.15)


@pytest.mark.parametrize("words", ["agent=sac", "agent=sac agent.state_dependent_std=false", "agent=td3"])
def test_the_latest_actor_explores_and_its_average_plays(words):
    agent = linear(*words.split(), "agent.average_rate=0.25", "agent.actor_lr=1e-30")
    output = agent.policy.average.network.output
    set_linear(output, [[0.5]] * output.out_features)
    agent.update(BATCH, Clock(updates=1000))
    obs = Observation((np.array([[1]], np.float32),))
    assert agent.policy.greedy(obs)[0].item() == pytest.approx(math.tanh(0.75 * 0.5 + 0.25 * 0.1))
    assert agent.act(obs, Clock())[0].item() == pytest.approx(math.tanh(0.1))


@pytest.mark.parametrize("agent", ["sac", "td3"])
def test_averaging_does_not_change_training_and_is_what_a_new_run_starts_from(agent):
    plain, averaged = (rltrain.train(*tiny(agent), word).run_dir for word in ("seed=0", AVERAGED))
    old = tensors(averaged)
    assert all(torch.equal(old[name], tensor) for name, tensor in tensors(plain).items())
    new = tensors(rltrain.train(*tiny(agent), f"init_from={averaged}", "trainer.total_steps=10").run_dir)
    assert torch.equal(new["policy.net.output.weight"], old["policy.average.network.output.weight"])
    assert not torch.equal(new["policy.net.output.weight"], old["policy.net.output.weight"])
