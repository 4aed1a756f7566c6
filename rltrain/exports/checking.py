"""Whether an exported policy acts as the trained one does."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rltrain.agents import Policy
from rltrain.exports import sets
from rltrain.exports.graph import as_inputs
from rltrain.jobs.trained import Trained
from rltrain.policies.stage import Setup, staged
from rltrain.policies.visits import Visits
from rltrain.spaces import Spaces, bounds
from rltrain.spaces.sets import SetLeaf
from rltrain.types import Array, Observation

BATCHES = (1, 7, 248)
CHECKED = sum(BATCHES)
MOST_STEPS = 1000  # Of each env.
TOLERANCE = 1e-4

Run = Callable[[list[Array]], Sequence[Array]]
"""From a batch of each of the graph's inputs to a batch of each of its outputs."""


def agreement(run: Run, policy: Policy, spaces: Spaces, observations: Observation[Array]) -> int:
    """For how many of the observations it gives the policy's action and memory."""
    same = 0
    for rows in np.array_split(np.arange(len(observations.leaves[0])), np.cumsum(BATCHES[:-1])):
        obs = observations.map(lambda part, rows=rows: part[rows])  # type: ignore[misc]
        action, memory = policy.greedy(obs)
        within = spaces.bounds_in(obs.leaves)
        expected: list[tuple[Any, Any]] = []
        for part in spaces.actions.parts:
            own = part.actions
            radius = np.maximum(own.scaling[1], 1) if own.low else 1
            expected.append((own.to_batch(*part.share(action, within)), radius))
        expected.append((memory, 1))
        results = list(run(as_inputs(spaces, obs)))
        if spaces.picked:
            _settle_ties(spaces, obs, results, [wanted for wanted, _ in expected])
        close = [
            np.isclose(found.reshape(len(rows), -1), wanted.reshape(len(rows), -1), TOLERANCE, TOLERANCE * unit).all(1)
            for found, (wanted, unit) in zip(results, expected, strict=False)
        ]
        same += int(np.all(close, axis=0).sum())
    return same


def _settle_ties(spaces: Spaces, obs: Observation[Array], results: list[Array], expected: list[Array]) -> None:
    """Rounding alone decides between elements that are alike, so the one picked may stand for the one expected."""
    assert spaces.picked is not None
    number, choice = spaces.picked
    place, part = next((i, x) for i, x in enumerate(spaces.actions.parts) if x.columns.start == choice)
    rows = np.arange(len(expected[place]))
    found, wanted = (obs.leaves[number][rows, x[place] - part.actions.starts[0]] for x in (results, expected))
    results[place] = np.where((found == wanted).all(1), expected[place], results[place])


def real_observations(trained: Trained, policy: Policy) -> Observation[Array]:
    """Spread over some episodes that the policy plays, and repeated if those are short."""
    visits = Visits()

    def choose(obs: Observation[Array]) -> tuple[Array, Array | None]:
        visits.add(obs)
        return policy.greedy(obs)

    with staged(trained, Setup(episodes=4), policy.memory_size, recalls=True) as stage:
        stage.evaluator(choose, abandon=lambda: visits.calls >= MOST_STEPS)
    seen = visits.joined()
    rows = np.linspace(0, len(seen.leaves[0]) - 1, CHECKED).astype(int)
    return seen.map(lambda part: part[rows])


def made_up_observations(spaces: Spaces, memory_size: int) -> Observation[Array]:
    count, rng = CHECKED, np.random.default_rng(0)
    leaves: list[Array] = []
    for leaf in spaces.observed:
        shape = (count, *leaf.shape)
        if isinstance(leaf, SetLeaf):
            values: Array = sets.made_up(leaf, count, rng, leaves[-1] if leaves else None)
        elif leaf.sizes:
            values = rng.integers(leaf.sizes, size=(count, len(leaf.sizes))) + leaf.starts
        elif np.dtype(leaf.dtype).kind == "f":
            values = rng.normal(0, 0.5, shape)
        else:
            values = rng.integers(round(1 / leaf.scale) + 1, size=shape)
        leaves.append(values.reshape(shape).astype(leaf.dtype))
    if spaces.bounds_source:
        ends = np.clip(rng.normal(0, 10, (count, 2, len(spaces.actions.low))).round(), *spaces.actions.scaling[2:])
        leaves.append(bounds.as_leaf(spaces, np.array([bounds.read(spaces.actions, x) for x in np.sort(ends, 1)])))
    mask = None
    if spaces.mask_source:
        mask = rng.random((count, sum(spaces.actions.sizes))) < 0.5
        sizes = spaces.actions.sizes
        np.put_along_axis(mask, rng.integers(sizes, size=(count, len(sizes))) + spaces.actions.offsets, True, axis=1)
    if spaces.picked and mask is not None:
        number, choice = spaces.picked
        exists = leaves[number][..., 0] > 0
        mask |= spaces.mask_source == "picks"
        own = mask[:, spaces.actions.offsets[choice] :][:, : exists.shape[1]]
        own &= exists
        own[:, 0] = exists[:, 0]
    memory = rng.uniform(-1, 1, (count, memory_size)).astype(np.float32) if memory_size else None
    return Observation(tuple(leaves), mask, memory)
