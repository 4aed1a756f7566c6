"""What each seat learns from, against numbers that are worked out by hand."""

import numpy as np
import pytest

from rltrain.buffers.uneven import UnevenRollout
from rltrain.types import Clock, Observation, Sampling, Step
from tests.helpers import make_agent, make_trainer

pytest.importorskip("pettingzoo")

SHORT = "trainer.total_steps=3000"  # The budget also bounds the random play that finds the sides.


def steps_of(name, count, *words):
    """By team and lane, each step's time, reward, terminated, ended and next time. And the episodes."""
    found, episodes = {}, []
    with make_trainer("agent=ppo", f"env=tests.multiagent:{name}", "env.num_envs=1", SHORT, *words) as trainer:
        for _ in range(count):
            played = trainer.collector.play(trainer.clock)
            episodes += played.episodes
            for bench, step in zip(trainer.collector.benches, played.steps, strict=True):
                own = int(len(bench.team.seats) > 1)
                for row, lane in enumerate([] if step is None else step.lanes):
                    before, after = (np.ravel(obs.leaves[own][row])[0] for obs in (step.obs, step.next_obs))
                    outcome = step.reward[row], step.terminated[row], step.ended[row]
                    found.setdefault((bench.team.name, lane), []).append(
                        (before, *outcome, None if outcome[1] else after)
                    )
    return found, episodes


def test_the_dead_take_no_steps_a_newcomer_does_and_a_time_limit_bootstraps():
    steps, (episode,) = steps_of("Relay", 4)
    assert steps == {
        ("runner", 0): [(0, 1, False, False, 1), (1, 2, True, True, None)],
        ("runner", 1): [
            (0, 11, False, False, 1),
            (1, 12, False, False, 2),
            (2, 13, False, False, 3),
            (3, 14, False, True, 4),
        ],
        ("runner", 2): [(2, 23, False, False, 3), (3, 24, False, True, 4)],
    }
    assert (episode.length, episode.total_reward) == (4, pytest.approx(100 / 3))
    assert episode.metrics == {"metres": 1.0, "return.runner": pytest.approx(100 / 3)}


def test_a_metric_is_summed_over_the_steps_as_the_mean_of_those_who_moved():
    _, (episode,) = steps_of("Relay", 4, "env.metrics.metres=sum")
    assert episode.metrics["metres"] == 0.5 + 0.5 + 1.5 + 1.5


def test_the_loser_is_paid_and_a_step_lasts_until_the_next_turn():
    steps, (episode,) = steps_of("Scripted", 4)
    assert steps == {
        ("a", 0): [(0, 1, False, False, 1), (1, 2 + 3, False, False, 3), (3, 1, True, True, None)],
        ("b", 0): [(2, -3 - 1, True, True, None)],
    }
    assert episode.metrics == {"return.a": 7, "return.b": -7}  # With what b lost before its first move.


def test_a_time_limit_also_ends_the_step_of_a_seat_that_waits():
    steps, _ = steps_of("Scripted", 3, "env.max_episode_steps=3")
    assert steps["a", 0][-1] == (1, 5, False, True, 3)
    assert steps["b", 0] == [(2, -3, False, True, 3)]


def test_a_tuple_env_that_calls_its_time_limit_a_termination_still_bootstraps():
    steps, _ = steps_of("Signal", 2)
    assert [step[2:4] for step in steps["agent_0", 0]] == [(False, False), (False, True)]


def test_the_loser_of_tic_tac_toe_gets_minus_one():
    with make_trainer(
        "agent=ppo", "env=pettingzoo:classic/tictactoe-v3", "env.num_envs=1", "trainer.sparring=0"
    ) as trainer:
        ends = [played for played in (trainer.collector.play(trainer.clock) for _ in range(60)) if played.episodes]
    paid = [played.steps[0].reward.tolist() for played in ends]
    assert all(played.steps[0].terminated.tolist() == [True, True] for played in ends)
    assert {(1, -1), (-1, 1)} <= set(map(tuple, paid)) <= {(1, -1), (-1, 1), (0, 0)}


def test_an_opponents_steps_are_not_learned_from():
    steps, _ = steps_of("Scripted", 4, "env.opponents.b=random")
    assert list(steps) == [("a", 0)]


def test_short_lanes_bootstrap_at_their_last_step_and_their_padding_has_no_weight():
    def observation(values):
        return Observation((np.float32(values)[:, None],))

    blank = {"obs": observation([0, 0]), "action": np.zeros((2, 1), int)}
    buffer = UnevenRollout(**blank, frames=1, sampling=Sampling(2, 1, 1.0), seed=None, rollout_steps=3)
    for lanes, before, reward in ([0, 1], [1, 10], [1, 100]), ([0], [2], [2]), ([0], [3], [3]):
        assert not buffer.ready
        no = np.zeros(len(lanes), bool)
        after = observation(np.add(before, 1))
        buffer.add(Step(observation(before), no[:, None] * 0, np.array(reward), no, no, after, lanes=np.array(lanes)))
    agent = make_agent("agent=ppo", "agent.gamma=0.5", "agent.gae_lambda=1", "agent.batch_size=2", size=1)
    agent._evaluate = lambda obs, action: (obs.leaves[0][:, 0], obs.leaves[0][:, 0])  # A state's value is its number.
    rows = agent._rows(buffer.sample(Clock()))
    assert rows.share.tolist() == [True, True, True, False, True, False]
    assert rows.target[rows.share].tolist() == [1 + 0.5 * 4.5, 100 + 0.5 * 11, 2 + 0.5 * 5, 3 + 0.5 * 4]


def test_only_the_critic_sees_the_other_agents():
    with make_trainer("agent=ppo", "env=tests.multiagent:Signal") as trainer:
        agent = trainer.view.teams["agent_1"]
    obs = agent.spaces.blank(2)
    obs.leaves[-1][1] = 1
    outputs, values, _ = agent.policy.both(agent.policy.tensors(obs))
    assert outputs[0].tolist() == outputs[1].tolist()
    assert values[0] != values[1]
