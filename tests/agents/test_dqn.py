"""With no hidden layer and one-hot observations, the weights are a table of values that can be set by hand."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import rltrain
from rltrain.networks.layers import LevelEmbedding
from rltrain.types import Clock, Observation, Sequences
from tests.helpers import AVERAGED, MUNCHAUSEN, batch_of, make_agent, set_linear, tensors, tiny

HERE, THERE = [1, 0], [0, 1]
TABLE = ("network.hidden=[]", "agent.optimizer=sgd", "agent.lr=0.1", "agent.clip_norm=null")


def tabular(*words):
    """Here the values are (1, 2). There the network says (5, 3), and its target (10, 20)."""
    agent = make_agent(*TABLE, *words)
    set_linear(agent.policy.net.output, [[1.0, 5], [2, 3]])
    set_linear(agent.target.network.output, [[-7.0, 10], [-8, 20]])
    return agent


@pytest.mark.parametrize(
    ("words", "mask", "errors", "loss"),
    [
        ((), None, [10, 3], (9.5 + 0.5 * 2.5) / 2),
        (("agent.double=true",), None, [5, 3], (4.5 + 0.5 * 2.5) / 2),
        (("agent.head.loss=mse",), None, [10, 3], (100 + 0.5 * 9) / 2),
        (("agent.head.loss=mse", "agent.reduction=sum"), None, [10, 3], 100 + 0.5 * 9),
        (("agent.head.huber_delta=4",), None, [10, 3], (32 + 0.5 * 4.5) / 2),
        ((), [[1, 0], [1, 1]], [5, 3], (4.5 + 0.5 * 2.5) / 2),
        (("agent.double=true",), [[0, 1], [1, 1]], [10, 3], (9.5 + 0.5 * 2.5) / 2),
    ],
)
def test_scalar_loss(words, mask, errors, loss):
    batch = batch_of([HERE, HERE], [1, 0], [2, 4], [0.5, 0], [THERE, THERE], weight=[1, 0.5], next_mask=mask)
    update = tabular(*words).update(batch, Clock())
    assert update.errors.tolist() == errors
    assert update.metrics["loss"] == pytest.approx(loss)
    assert update.metrics["q_mean"] == 1.5


@pytest.mark.parametrize(
    ("clip", "moved"), [("agent.clip_norm=null", 2), ("agent.clip_norm=1", 0.1 / 2**0.5), ("agent.clip_value=3", 0.3)]
)
def test_the_step_moves_only_the_taken_action(clip, moved):
    agent = tabular("agent.head.loss=mse", clip)
    update = agent.update(batch_of([HERE], [1], [2], [0.5], [THERE]), Clock())
    assert update.metrics["gradient_norm"] == pytest.approx(20 * 2**0.5)
    assert_close(agent.policy.net.output.weight, torch.tensor([[1.0, 5], [2 + moved, 3]]))


def test_a_hard_target_is_copied_once_a_period():
    agent, copied = tabular("agent.tau=1", "agent.target_period=3"), []
    for updates in range(6):
        agent.update(batch_of([HERE], [1], [50], [0], [THERE]), Clock(updates=updates))
        copied.append(torch.equal(agent.target.weights, agent.optimizer.weights))
    assert copied == [False, False, True] * 2


def test_dueling_subtracts_the_mean_advantage():
    policy = make_agent("agent=dueling_dqn").policy
    assert policy.per_action(torch.tensor([[10.0, 1, 3]])).flatten().tolist() == [9, 11]


def test_categorical_loss():
    agent = make_agent(*TABLE, "agent=c51", "agent.head.atoms=2", "agent.head.v_min=0", "agent.head.v_max=4")
    set_linear(agent.policy.net.output, np.log([[1, 1], [1, 1], [0.2, 1], [0.8, 1]]).tolist())
    set_linear(agent.target.network.output, np.log([[1, 0.25], [9, 0.75], [1, 0.5], [1, 0.5]]).tolist())
    # The better next action has (0.25, 0.75) on returns 1 and 3, which project to (0.375, 0.625).
    expected = 0.375 * math.log(0.375 / 0.2) + 0.625 * math.log(0.625 / 0.8)
    update = agent.update(batch_of([HERE], [1], [1], [0.5], [THERE]), Clock())
    assert (update.metrics["loss"], update.metrics["q_mean"]) == pytest.approx((expected, 3.2))


def test_quantile_loss():
    agent = make_agent(*TABLE, "agent=qr_dqn", "agent.head.quantiles=2")
    set_linear(agent.policy.net.output, [[9.0, 9], [9, 9], [0, 9], [2, 9]])
    set_linear(agent.target.network.output, [[0.0, -1], [0, 6], [9, 2], [9, 2]])
    # The better next action gives targets 0.5 and 4, for the quantiles 0 and 2.
    update = agent.update(batch_of([HERE], [1], [1], [0.5], [THERE]), Clock())
    assert update.metrics["loss"] == pytest.approx((0.25 * 0.125 + 0.25 * 3.5 + 0.25 * 1.0 + 0.75 * 1.5) / 2)


@pytest.mark.parametrize(("clip", "mask"), [(9, None), (0.1, None), (9, [[1, 0]])])
def test_munchausen_adds_the_log_policy_and_softens_the_next_value(clip, mask):
    words = MUNCHAUSEN, "agent.munchausen_tau=4", "agent.munchausen_alpha=0.5", f"agent.munchausen_clip={clip}"
    update = tabular(*words).update(batch_of([HERE], [1], [2], [0.5], [THERE], next_mask=mask), Clock())
    bonus = max(-8 - 4 * math.log(math.exp(-7 / 4) + math.exp(-8 / 4)), -clip)
    soft_value = 10 if mask else 4 * math.log(math.exp(10 / 4) + math.exp(20 / 4))
    assert update.errors.item() == pytest.approx(2 + 0.5 * bonus + 0.5 * soft_value - 2)


def test_iqn_fits_the_levels_that_it_drew():
    agent = make_agent(*TABLE, "agent=iqn", "agent.head.quantiles=2", "agent.head.cosines=2", "agent.lr=1e-30")
    for net in (agent.policy.net, agent.target.network):  # At level t, action 1 has 2 - 2 cos(πt), and action 0 has -9.
        embedding = next(layer for layer in net.modules() if isinstance(layer, LevelEmbedding))
        set_linear(embedding.code, [[1.0, -1], [1, -1]])
        set_linear(embedding.hidden, [[1.0, 1], [0, 0]])
        set_linear(net.output, [[0.0, 0], [2, 0]], [-9, 0])
    agent._levels = lambda batch: (np.float32([[1 / 3, 1 / 2]]), np.float32([[0, 1]]))
    update = agent.update(batch_of([HERE], [1], [1], [0.5], [THERE]), Clock())
    # The quantiles 1 and 2 meet the targets 1 + 0.5 * (0, 4).
    assert update.metrics["loss"] == pytest.approx((0 + 1.5 / 3 + 0.5 * 0.5 + 0.5 * 0.5) / 2)
    assert agent.values(agent.policy.tensors(Observation((np.float32([HERE]),))))[0].tolist() == pytest.approx([-9, 2])
    # Action 0 now has 3. The target's levels would give action 1 a 4, but they do not choose.
    set_linear(agent.target.network.output, [[0.0, 0], [2, 0]], [3, 0])
    agent._levels = lambda batch: (np.float32([[1 / 3, 1 / 2]]), np.float32([[1, 1]]))
    update = agent.update(batch_of([HERE], [1], [1], [0.5], [THERE]), Clock())
    assert update.metrics["loss"] == pytest.approx(1 / 3 + 0.125 / 2)


def test_noise_is_fresh_when_acting_and_in_the_target_but_off_when_greedy():
    torch.manual_seed(0)
    agent = make_agent(*TABLE, "agent.noisy=true", "agent.epsilon=0", "agent.lr=1e-30")
    set_linear(agent.policy.net.output, [[0.0, 0], [0.01, 0]])
    obs = Observation((np.array([HERE], np.float32),))
    assert {agent.act(obs, Clock())[0].item() for _ in range(30)} == {0, 1}
    assert {agent.policy.greedy(obs)[0].item() for _ in range(30)} == {1}
    for sigma in (agent.policy.net.output.weight_sigma, agent.policy.net.output.bias_sigma):
        sigma.data.zero_()
    assert len({agent.update(batch_of([HERE], [1], [0], [1], [THERE]), Clock()).errors.item() for _ in range(5)}) == 5


def test_held_noise_differs_between_envs_and_lasts_its_steps():
    agent = make_agent(*TABLE, "agent.noisy=true", "agent.epsilon=0", "agent.noise_hold=3")
    set_linear(agent.policy.net.output, [[0.0, 0], [0, 0]])
    obs = Observation((np.array([HERE] * 40, np.float32),))
    steps = [tuple(agent.act(obs, Clock())[0].flat) for _ in range(9)]
    assert [steps.index(actions) for actions in steps] == [0, 0, 0, 3, 3, 3, 6, 6, 6]
    assert set(steps[0]) == {0, 1}


def test_without_noisy_layers_there_is_no_noise_to_hold():
    assert make_agent("agent.noise_hold=3").state_dict().keys() == make_agent().state_dict().keys()


@pytest.mark.parametrize(("updates", "share"), [(0, 1), (8, 0.5), (1000, 0.25)])
def test_the_average_moves_by_its_rate_and_faster_at_first(updates, share):
    agent = tabular("agent.head.loss=mse", "agent.average_rate=0.25")
    set_linear(agent.policy.average.network.output, [[0.0, 0], [0, 0]])
    agent.update(batch_of([HERE], [1], [2], [0.5], [THERE]), Clock(updates=updates))
    assert_close(agent.policy.average.network.output.weight, share * torch.tensor([[1.0, 5], [4, 3]]))


def test_the_latest_weights_explore_and_the_average_plays():
    agent, obs = tabular("agent.average_rate=0.1", "agent.epsilon=0"), Observation((np.array([HERE], np.float32),))
    set_linear(agent.policy.average.network.output, [[9.0, 0], [0, 0]])
    assert (agent.act(obs, Clock())[0].item(), agent.policy.greedy(obs)[0].item()) == (1, 0)


def test_averaging_does_not_change_training():
    plain, averaged = (tensors(rltrain.train(*tiny("rainbow"), word).run_dir) for word in ("seed=0", AVERAGED))
    assert_close({name: averaged[name] for name in plain}, plain, rtol=0, atol=0)
    assert not torch.equal(averaged["policy.average.network.output.weight"], plain["policy.net.output.weight"])


@pytest.mark.parametrize("double", [False, True])
def test_sequence_loss_matches_stepping_one_at_a_time(double):
    words = "network.memory=gru", "network.memory_size=3", "agent.burn_in=1", "agent.head.loss=mse"
    agent, rng = make_agent(*words, f"agent.double={double}"), np.random.default_rng(0)
    agent.target.weights.mul_(-2)
    leaves, memory = rng.normal(size=(6, 1, 2)).astype(np.float32), rng.normal(size=(6, 1, 3)).astype(np.float32)

    def values(net):
        state, found = torch.tensor(memory[0]), []
        for x in torch.tensor(leaves):
            outputs, state = net.step((x,), state)
            found.append(outputs[0].detach().numpy())
        return found

    online, target = values(agent.policy.net), values(agent.target.network)
    chooser = online if double else target
    errors = [
        abs(r + 0.5 * target[k][chooser[k].argmax()] - online[t][a]) for t, a, r, k in [(1, 0, 1, 3), (2, 1, 2, 3)]
    ]
    columns = [[0], [1], [0]], [1.0, 2, 99], [0.5] * 3, [3, 3, 5], [True, True, False]
    steps = (np.array(column)[:, None] for column in columns)
    batch = Sequences(Observation((leaves,), None, memory), np.zeros((6, 1), bool), *steps, np.ones(1))
    update = agent.update(batch, Clock())
    assert update.metrics["loss"] == pytest.approx(np.mean(np.square(errors)), rel=1e-5)
    assert update.errors.item() == pytest.approx(0.9 * max(errors) + 0.1 * np.mean(errors), rel=1e-5)


SMALL = ("preset=none", "network.hidden=[16]", "trainer.warmup_steps=100", "trainer.eval_episodes=1")
QUICK = (*SMALL, "agent.lr=0.01", "agent.tau=0.2", "agent.batch_size=32", "agent.lr_schedule=linear")
SUPPORT = ("agent.head.v_min=-1", "agent.head.v_max=3", "agent.head.atoms=21")


def learned_values(run_dir, observation):
    policy = rltrain.load_policy(run_dir)._actor.policy
    return policy.head.value(policy.per_action(policy.net((torch.tensor([observation]),))))[0].tolist()


@pytest.mark.parametrize(
    "words",
    [
        ("agent=dqn",),
        ("agent=double_dqn", "buffer=prioritized"),
        ("agent=dueling_dqn",),
        ("agent=c51", *SUPPORT),
        ("agent=c51", "buffer=prioritized", "agent.head.targets=hl_gauss", *SUPPORT),
        ("agent=qr_dqn", "buffer=prioritized"),
        ("agent=iqn",),
        ("agent=rainbow", "agent.n_step=2", "agent.epsilon=0.1", *SUPPORT),
    ],
    ids=" ".join,
)
def test_learns_the_values_of_a_chain(words):
    result = rltrain.train(*words, *QUICK, "env=tests.tasks:Chain-v0", "agent.gamma=0.9", "trainer.total_steps=700")
    assert learned_values(result.run_dir, [1.0, 0, 0]) == pytest.approx([0.5, 0.81], abs=0.06)
    assert result.summary["return_mean"] == 1


def test_a_time_limit_is_not_the_end_of_the_world():
    words = "env=tests.tasks:Treadmill-v0", "env.max_episode_steps=2", "agent.gamma=0.5", "agent.n_step=3"
    result = rltrain.train("agent=dqn", *QUICK, *words, "trainer.total_steps=400")
    assert learned_values(result.run_dir, [1.0]) == pytest.approx([2, 2], abs=0.02)


def test_scaled_rewards_bring_no_advice_in_reward_units(capsys):
    words = "agent=c51", "env=tests.tasks:Treadmill-v0", "env.max_episode_steps=5", "agent.gamma=0.5", *SUPPORT
    rltrain.train(*QUICK, *words, "agent.head.v_max=1.5", "agent.scale_rewards=true", "trainer.total_steps=250")
    assert "Widen" not in capsys.readouterr().out


@pytest.mark.parametrize("targets", ["projected", "hl_gauss"])
@pytest.mark.parametrize(("v_max", "warned"), [(1.5, True), (4, False)])
def test_warns_when_the_support_is_too_narrow(targets, v_max, warned, capsys):
    words = "agent=c51", "env=tests.tasks:Treadmill-v0", "env.max_episode_steps=5", "agent.gamma=0.5", *SUPPORT
    rltrain.train(
        *QUICK, *words, f"agent.head.v_max={v_max}", f"agent.head.targets={targets}", "trainer.total_steps=250"
    )
    assert capsys.readouterr().out.count("Widen agent.head.v_min and agent.head.v_max") == warned
