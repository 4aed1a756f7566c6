import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rltrain.buffers.sum_tree import SumTree


@given(st.lists(st.integers(0, 9), min_size=1, max_size=80).filter(any))
def test_finds_what_a_running_sum_finds(masses):
    tree, total = SumTree(len(masses), keep_least=True), sum(masses)
    tree.set(np.arange(len(masses)), np.array(masses, float), 1.0)
    points = np.arange(total) + 0.5
    assert tree.find(points / total)[0].tolist() == np.searchsorted(np.cumsum(masses), points).tolist()
    assert tree.find(np.array([0.0, 1.0]))[1].all()
    assert tree.least == min(mass for mass in masses if mass)


@pytest.mark.parametrize("size", [1, 8, 9, 64, 65, 600])
def test_rounds_as_a_binary_tree_does_while_masses_change(size):
    rng, tree, leaves = np.random.default_rng(size), SumTree(size, keep_least=True), np.zeros(1024)
    for _ in range(20):
        slots = np.unique(rng.integers(size, size=30))
        leaves[slots] = rng.random(len(slots)) * ((rng.random(len(slots)) < 0.7) | (slots == slots[0]))
        tree.set(slots, leaves[slots], 1.0)
        level = leaves
        while len(level) > 1:
            level = level[::2] + level[1::2]
        assert (tree.total, tree.least) == (level[0], leaves[leaves > 0].min())
        middles = (np.cumsum(leaves) - leaves / 2)[leaves > 0]
        assert tree.find(middles / tree.total)[0].tolist() == np.flatnonzero(leaves).tolist()


def test_does_not_drift():
    rng, tree, leaves = np.random.default_rng(0), SumTree(1000), np.zeros(1000)
    for scale in [1e12, 1e-9] * 50:
        leaves = rng.random(1000) * scale
        tree.set(np.arange(1000), leaves, 1.0)
    assert tree.total == pytest.approx(math.fsum(leaves), rel=1e-14, abs=0)
