"""The replay buffer against lists of whole episodes. An observation is its own serial number."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rltrain.buffers import PrioritizedReplay, UniformReplay
from rltrain.types import Clock, Observation, Sampling, Step

GAMMA = 0.5
FLAGS = {"-": (False, False), "terminated": (True, True), "truncated": (False, True), "life": (True, False)}
ENDS = st.sampled_from(["-"] * 5 + list(FLAGS))
HISTORIES = st.integers(1, 3).flatmap(
    lambda n: st.lists(st.lists(ENDS, min_size=n, max_size=n), min_size=1, max_size=40)
)


class Play:
    """Feeds a buffer, and keeps each lane's episodes as lists of [observation, reward, terminated]."""

    def __init__(self, history, capacity, sampling, frames=1, prioritized=False, **priorities):
        lanes, self.frames, self.serial = len(history[0]), frames, 0
        self.episodes = [[[self.next_serial(), None, None]] for _ in range(lanes)]
        self.places = {}
        kind = PrioritizedReplay if prioritized else UniformReplay
        settings = {"alpha": 0.5, "beta": 0.5, "epsilon": 0.0, "normalize": "batch"} | priorities if prioritized else {}
        common = {"obs": self.obs(), "action": np.zeros((lanes, 1), int), "seed": np.random.SeedSequence(0)}
        self.buffer = kind(**common, frames=frames, sampling=sampling, capacity=capacity * lanes, **settings)
        for ends in history:
            self.step(ends)

    def next_serial(self):
        self.serial += 1
        return self.serial

    def stack(self, episode, t):
        stack = [episode[max(t - back, 0)][0] for back in reversed(range(self.frames))]
        return stack if self.frames > 1 else stack[0]

    def obs(self):
        newest = np.array([[episode[-1][0]] for episode in self.episodes])
        return Observation((np.array([self.stack(e, len(e) - 1) for e in self.episodes]),), newest % 2 == 0, -newest)

    def step(self, ends):
        obs, (terminated, ended) = self.obs(), np.array([FLAGS[end] for end in ends]).T
        serials = -obs.memory
        for episode, flag in zip(self.episodes, terminated, strict=True):
            self.places[episode[-1][0]] = episode, len(episode) - 1
            episode[-1][1:] = 10 * episode[-1][0], flag
            episode.append([self.next_serial(), None, None])
        self.buffer.add(Step(obs, serials, 10.0 * serials[:, 0], terminated, ended, self.obs()))
        for lane in np.flatnonzero(ended):
            self.episodes[lane] = [[self.next_serial(), None, None]]

    def window(self, serial, n_step):
        episode, t = self.places[serial]
        reward, discount, k = 0, 1, 0
        while k < n_step and episode[t + k][1] is not None and discount:
            reward += discount * episode[t + k][1]
            discount *= 0 if episode[t + k][2] else GAMMA
            k += 1
        return reward, discount, self.stack(episode, t), self.stack(episode, t + k), episode[t + k][0]


@given(HISTORIES, st.integers(2, 12), st.integers(1, 4), st.sampled_from([1, 1, 2, 4]), st.booleans())
def test_windows_and_stacks_stay_within_one_episode(history, capacity, n_step, frames, prioritized):
    play = Play(history, capacity, Sampling(600, n_step, GAMMA), frames, prioritized)
    batch = play.buffer.sample(Clock())
    serials, first = np.unique(batch.action, return_index=True)
    assert len(serials) == len(play.buffer)
    assert min(len(history), capacity // 2) * len(history[0]) <= len(serials) <= capacity * len(history[0])
    for serial, i in zip(serials, first, strict=True):
        after = batch.next_obs
        found = batch.reward[i], batch.discount[i], batch.obs.leaves[0][i].tolist(), after.leaves[0][i].tolist()
        assert (*found, -after.memory[i, 0]) == play.window(serial, n_step)
        assert after.mask[i] == (after.memory[i] % 2 == 0)


@given(HISTORIES, st.integers(2, 30), st.integers(1, 3), st.integers(1, 5), st.integers(0, 3), st.sampled_from([1, 3]))
def test_sequences_tile_episodes(history, capacity, n_step, length, burn_in, frames):
    play = Play(history, capacity, Sampling(1500, n_step, GAMMA, length, burn_in), frames)
    batch = play.buffer.sample(Clock())
    held, covered = set(batch.action[batch.valid].ravel()), []
    assert len(held) == len(play.buffer)
    for i in np.unique(batch.action[0], return_index=True)[1]:
        episode, start = play.places[batch.action[0, i, 0]]
        for t in np.flatnonzero(batch.valid[:, i]):
            serial, rows = episode[start + t][0], batch.obs.leaves[0][:, i]
            found = batch.reward[t, i], batch.discount[t, i], rows[burn_in + t].tolist()
            assert (*found, rows[batch.next_row[t, i]].tolist()) == play.window(serial, n_step)[:4]
            covered.append(serial)
        # The state is loaded at the earliest step still held, and runs unbroken from there.
        earlier = [row[0] for row in episode[max(start - burn_in, 0) : start] if row[0] in held]
        loaded_at = np.flatnonzero(batch.restart[:, i])[-1]
        assert (-batch.obs.memory[loaded_at:burn_in, i, 0]).tolist() == earlier
    assert sorted(covered) == sorted(held)


def test_a_cut_episode_bootstraps_from_its_last_observation():
    play = Play([["-"]], 8, Sampling(50, 3, GAMMA))
    play.buffer.cut_episode(0)
    play.episodes[0] = [[play.next_serial(), None, None]]
    play.step(["-"])
    batch = play.buffer.sample(Clock())
    found = set(zip(batch.reward, batch.discount, batch.next_obs.leaves[0], strict=True))
    assert found == {(10, 0.5, 2), (30, 0.5, 4)}


def prioritized(errors, batch_size, **settings):
    play = Play([["-"]] * len(errors), 8, Sampling(batch_size, 1, GAMMA), prioritized=True, **settings)
    play.buffer.sampler.update(np.arange(len(errors)), np.array(errors))
    return play


def test_priorities_give_the_chances_and_weights():
    batch = prioritized([0.9, 0.1], 1000, alpha=0.4, beta=0.6).buffer.sample(Clock())
    first = batch.action[:, 0] == 1
    assert first.mean() == pytest.approx(0.9**0.4 / (0.9**0.4 + 0.1**0.4), abs=0.002)
    assert batch.weight == pytest.approx(np.where(first, 0.5902, 1), abs=1e-4)


@pytest.mark.parametrize(("normalize", "expected"), [("batch", 1.0), ("buffer", 1e-3)])
def test_weights_are_normalized_over_the_batch_or_the_buffer(normalize, expected):
    batch = prioritized([1.0, 1e-6], 2, alpha=1.0, beta=0.5, normalize=normalize).buffer.sample(Clock())
    assert batch.weight == pytest.approx([expected] * 2)


def test_a_new_step_gets_the_highest_priority_and_epsilon_is_added():
    play = prioritized([3.0, 0.0], 8, epsilon=1.0)
    play.step(["-"])
    assert play.buffer.sampler.priorities[:4].tolist() == [4, 1, 4, 0]


def test_a_zero_error_stays_sampleable_and_nan_is_refused():
    buffer = prioritized([0.0], 4).buffer
    assert buffer.sample(Clock()).weight.tolist() == [1] * 4
    with pytest.raises(ValueError, match="NaN"):
        buffer.report(np.full(4, np.nan))


def test_errors_reach_the_sampled_steps_unless_they_come_late():
    play = prioritized([1.0, 1.0], 2)
    play.buffer.report(play.buffer.sample(Clock()).action[:, 0] / 10)
    assert play.buffer.sampler.priorities[:2].tolist() == [0.1, 0.2]
    play.buffer.sample(Clock())
    play.step(["-"])
    play.buffer.report(np.array([7.0, 7.0]))
    assert play.buffer.sampler.priorities[:2].tolist() == [0.1, 0.2]
