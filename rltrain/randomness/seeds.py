"""One independent stream for each source of randomness, all derived from the run's seed."""

import enum

import numpy as np


class Stream(enum.IntEnum):
    """Stored runs depend on these numbers."""

    WEIGHTS = 0
    AGENT = 1
    BUFFER = 2
    TRAINING_EPISODES = 3
    EVALUATION_EPISODES = 4
    EVALUATION_ACTIONS = 5
    TORCH = 6
    ACTORS = 7
    FRESH_EPISODES = 8
    PROBE = 9
    WORKERS = 10
    DATA = 11
    RECORDED_EPISODES = 12
    CHOOSING_EPISODES = 13
    REPORTED_EPISODES = 14
    TREE_EPISODES = 15
    OPPONENTS = 16


def sequence(seed: int, stream: Stream, *index: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(stream, *index))


def integer(seed: int, stream: Stream, *index: int) -> int:
    """A seed of 32 bits, which is the most that some simulators take."""
    return int(sequence(seed, stream, *index).generate_state(1)[0])
