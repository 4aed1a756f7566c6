"""Which inputs matter, and how the action moves with them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rltrain.agents import Policy
from rltrain.explanations import states
from rltrain.measures import RETURN, Measures, limits
from rltrain.policies.stage import Stage
from rltrain.spaces import Spaces, image_layout, names
from rltrain.spaces.sets import SetLeaf
from rltrain.types import Array, Observation, State

MOST_APART = 200  # An array with more elements is scrambled as a whole.
POINTS = 13
SAMPLED_STATES = 256


class Input(NamedTuple):
    name: str
    array: int
    element: names.Element | None  # None for a whole array, such as an image, and for a column of a set.
    column: int | None = None  # Of a set's rows.


class Response(NamedTuple):
    """What some states' actions would be, if one input had each of some values."""

    element: names.Element
    values: Array
    actions: dict[names.Element, Array]  # [values, states], in the env's units.


def inputs_of(spaces: Spaces) -> list[Input]:
    elements = names.inputs(spaces, MOST_APART)
    found = []
    for number, leaf in enumerate(spaces.observed):
        if isinstance(leaf, SetLeaf):
            found += [Input(name, number, None, column) for column, name in enumerate(leaf.column_names, leaf.first)]
            continue
        own = [Input(element.name, number, element) for element in elements if element.array == number]
        is_apart = own and (leaf.names or not image_layout(leaf, spaces.frames, "auto"))
        found += own if is_apart else [Input(names.array_name(leaf.path, "observation"), number, None)]
    return found


def effect_of(scrambled: Input, stage: Stage, policy: Policy, visited: Observation[Array], own: Measures) -> State:
    """At each step, the policy is shown this input from some other moment. The env itself goes on as it would."""
    rng = np.random.default_rng(stage.evaluator.seed)
    pool, scramble = _scrambler(scrambled, visited, stage.evaluator.spaces, rng)

    def choose(obs: Observation[Array]) -> tuple[Array, Array | None]:
        return policy.greedy(scramble(obs))

    is_constant = bool((pool == pool[:1]).all())
    played = own if is_constant else stage.measures(stage.evaluator(choose))
    lost = own.against(played)["differences"][RETURN]
    standing = limits.standing(stage.limits, played)["constraints"]
    return {
        "name": scrambled.name,
        "effect": lost["mean"],
        "confidence_interval": lost["confidence_interval"],
        "constraints": {name: {key: x[key] for key in ("value", "met")} for name, x in standing.items()},
    }


def _scrambler(
    scrambled: Input, visited: Observation[Array], spaces: Spaces, rng: np.random.Generator
) -> tuple[Array, Callable[[Observation[Array]], Observation[Array]]]:
    """The values that the input took, and what puts some of those in its place. In a set, each element gets its own."""
    number, column = scrambled.array, scrambled.column
    index: Any = slice(None) if scrambled.element is None else scrambled.element.index
    seen = visited.leaves[number]
    pool = states.by_frame(seen, spaces)[:, :, index] if column is None else seen[seen[..., 0] > 0][:, column]

    def scramble(obs: Observation[Array]) -> Observation[Array]:
        if column is None:
            return states.with_input(
                obs, number, index, pool[rng.integers(len(pool), size=states.count_of(obs))], spaces
            )
        rows = obs.leaves[number].copy()
        rows[..., column] = rows[..., 0] * rng.choice(pool, rows.shape[:2])
        return obs._replace(leaves=(*obs.leaves[:number], rows, *obs.leaves[number + 1 :]))

    return pool, scramble


def is_clear(effect: State) -> bool:
    return bool(effect["confidence_interval"] and effect["confidence_interval"][0] > 0)


def response_to(element: names.Element, policy: Policy, visited: Observation[Array], spaces: Spaces) -> Response:
    """Over the values that the input took, with all else as it was in each of some states."""
    seen = states.value_of(element, visited, spaces)
    values = np.unique(seen)
    if len(values) > POINTS:
        values = np.unique(np.quantile(seen, np.linspace(0.02, 0.98, POINTS), method="nearest"))
    count = states.count_of(visited)
    some = states.rows_of(visited, np.random.default_rng(0).permutation(count)[: min(count, _room(visited))])
    actions = []
    for value in values - states.origin_of(element, spaces):
        obs = states.with_input(some, element.array, element.index, value, spaces)
        actions.append(states.in_env_units(policy.greedy(obs)[0], obs, spaces))
    outputs = names.outputs(spaces.actions)
    return Response(element, values, {output: np.array([own(output) for own in actions]) for output in outputs})


def _room(visited: Observation[Array]) -> int:
    return max(min(SAMPLED_STATES, 10**6 // sum(math.prod(leaf.shape[1:]) for leaf in visited.leaves)), 8)
