"""Hindsight replay against lists of whole episodes. A step's achieved goal, and its action, are its serial number."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rltrain.buffers import HindsightReplay
from rltrain.types import Clock, Goals, Observation, Sampling, Step

GAMMA, NEVER = 0.5, -1000
ENDS = st.sampled_from(["-"] * 5 + ["crashed", "truncated"])
HISTORIES = st.integers(1, 3).flatmap(
    lambda n: st.lists(st.lists(ENDS, min_size=n, max_size=n), min_size=1, max_size=30)
)
STRATEGIES = st.sampled_from(["future", "final", "episode"])


def reward(achieved, desired):
    return -np.abs(achieved[0] - desired[0]).astype(float)


def terminated(achieved, desired):
    return achieved[0] == desired[0]


class Play:
    """No step reaches the goal that it was taken for."""

    def __init__(self, history, capacity, sampling, frames=1, rule=terminated, **settings):
        self.frames, self.serial, self.places, self.crashes = frames, 0, {}, set()
        lanes = len(history[0])
        self.episodes = [[self.next_serial()] for _ in range(lanes)]
        self.buffer = HindsightReplay(
            obs=self.obs(),
            action=np.zeros((lanes, 1), int),
            frames=frames,
            sampling=sampling,
            seed=np.random.SeedSequence(0),
            goals=Goals((0,), (1,), reward, rule),
            capacity=capacity * lanes,
            **{"strategy": "future", "share": 1.0, "alpha": 0.0, "beta": 1.0, "epsilon": 0.0} | settings,
            normalize="batch",
        )
        for ends in history:
            self.step(np.array(ends))

    def next_serial(self):
        self.serial += 1
        return self.serial

    def obs(self):
        stacks = np.array([([episode[0]] * self.frames + episode)[-self.frames :] for episode in self.episodes])
        achieved = stacks if self.frames > 1 else stacks[:, 0]
        return Observation((achieved, np.full_like(achieved, NEVER)))

    def step(self, ends):
        obs, serials = self.obs(), np.array([episode[-1] for episode in self.episodes])
        for episode in self.episodes:
            self.places[episode[-1]] = episode, len(episode) - 1
            episode.append(self.next_serial())
        self.crashes |= set(serials[ends == "crashed"])
        paid = reward([np.array([episode[-1] for episode in self.episodes])], [NEVER])
        self.buffer.add(Step(obs, serials[:, None], paid, ends == "crashed", ends != "-", self.obs()))
        for lane in np.flatnonzero(ends != "-"):
            self.episodes[lane] = [self.next_serial()]

    def window(self, serial, goal, n_step):
        """The reward, the discount and the next achieved goal."""
        episode, t = self.places[serial]
        total, discount, end = 0, 1, t
        while end < min(t + n_step, len(episode) - 1) and discount:
            total -= discount * abs(episode[end + 1] - goal)
            discount *= 0 if episode[end + 1] == goal or episode[end] in self.crashes else GAMMA
            end += 1
        return total, discount, episode[end]

    def goals(self, serial, strategy, held):
        episode, t = self.places[serial]
        earlier = [own for own in episode[: t + 1] if own in held]
        return {"future": episode[t + 1 :], "final": episode[-1:], "episode": earlier + episode[t + 1 :]}[strategy]


@given(HISTORIES, st.integers(2, 12), st.integers(1, 4), STRATEGIES, st.sampled_from([1, 1, 3]), st.booleans())
def test_goals_come_from_the_same_episode_and_windows_follow_them(history, capacity, n_step, strategy, frames, ranked):
    play = Play(history, capacity, Sampling(400, n_step, GAMMA), frames, strategy=strategy, share=0.8, alpha=ranked / 2)
    batch = play.buffer.sample(Clock())
    desired, next_desired = (obs.leaves[1].reshape(400, -1) for obs in (batch.obs, batch.next_obs))
    assert (desired == next_desired).all()
    assert (desired == desired[:, :1]).all()
    next_achieved = batch.next_obs.leaves[0].reshape(400, -1)[:, -1]
    for i, (serial, goal) in enumerate(zip(batch.action[:, 0], desired[:, 0], strict=True)):
        assert goal == NEVER or goal in play.goals(serial, strategy, play.places)
        assert (batch.reward[i], batch.discount[i], next_achieved[i]) == play.window(serial, goal, n_step)


@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
def test_each_goal_of_the_strategy_is_as_likely_before_the_first_episode_has_ended(strategy):
    play = Play([["-"]] * 3, 8, Sampling(30_000, 1, GAMMA), strategy=strategy, share=0.75)
    batch = play.buffer.sample(Clock())
    goals, counts = np.unique(batch.obs.leaves[1][batch.action[:, 0] == 2], return_counts=True)
    expected = {"future": [3, 4], "final": [4], "episode": [1, 2, 3, 4]}[strategy]
    assert goals.tolist() == [NEVER, *expected]
    assert counts / counts.sum() == pytest.approx([0.25] + [0.75 / len(expected)] * len(expected), abs=0.02)


@given(HISTORIES, st.integers(4, 20), st.integers(1, 3), st.integers(1, 4), st.integers(0, 2))
def test_a_sequence_has_one_goal(history, capacity, n_step, length, burn_in):
    play = Play(history, capacity, Sampling(60, n_step, GAMMA, length, burn_in))
    batch = play.buffer.sample(Clock())
    achieved, desired = batch.obs.leaves
    assert (desired == desired[0]).all()
    for t, i in zip(*np.nonzero(batch.valid), strict=True):
        found = batch.reward[t, i], batch.discount[t, i], achieved[batch.next_row[t, i], i]
        assert found == play.window(batch.action[t, i, 0], desired[0, i], n_step)


def test_without_compute_terminated_a_goal_ends_an_episode_until_a_step_shows_otherwise():
    play = Play([["-"]], 8, Sampling(50, 1, GAMMA), rule=None)
    assert set(play.buffer.sample(Clock()).discount) == {0}
    reached = Observation((np.array([NEVER]), np.array([NEVER])))
    play.buffer.add(Step(play.obs(), np.array([[2]]), np.zeros(1), np.zeros(1, bool), np.zeros(1, bool), reached))
    assert set(play.buffer.sample(Clock()).discount) == {GAMMA}
    resumed = Play([["-"]], 8, Sampling(50, 1, GAMMA), rule=None).buffer
    resumed.load_state_dict(play.buffer.state_dict())
    assert set(resumed.sample(Clock()).discount) == {GAMMA}


def test_sampling_leaves_the_stored_steps_alone_and_priorities_reach_them():
    buffer = Play([["-"]] * 2, 8, Sampling(2, 2, GAMMA), alpha=1.0).buffer
    before = {name: column.copy() for name, column in buffer.ring.columns.items()}
    buffer.report(buffer.sample(Clock()).action[:, 0] / 10)
    assert buffer.sampler.priorities[:2].tolist() == [0.1, 0.2]
    np.testing.assert_equal(buffer.ring.columns, before)
