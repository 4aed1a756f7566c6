"""Finding where an env gives its action bounds."""

import itertools
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rltrain.envs.reading.mask_sources import attribute
from rltrain.errors import UsageError
from rltrain.spaces import Spaces, bounds
from rltrain.spaces.actions import actions_of
from rltrain.spaces.observations import Source

WITHOUT = "To train without them, set env.action_bounds=false."
ONLY_IN_STEP = f"the env's step gives action bounds in its info, but its reset does not. Give them there too. {WITHOUT}"


def with_bounds(spaces: Spaces, layers: Sequence[Any], first: tuple[Any, dict[str, Any]]) -> Spaces:
    """`first` is what the outermost of the `layers` gave at a reset."""
    owner = next((layer for layer in layers if _offers_them(layer)), None)
    source: Source
    if _observes_them(layers[0]):
        source, owner = "observation", [layer for layer in layers if _observes_them(layer)][-1]
    elif owner is not None:
        source = "method"
    elif bounds.KEY in first[1]:
        source, owner = "info", layers[-1]
    else:
        for outer, inner in itertools.pairwise(layers):
            if _observes_them(inner):
                raise UsageError(
                    f"The wrapper {type(outer).__name__} hides {bounds.place('observation')}. Take it out, since "
                    f"rltrain reads Dict observations itself. {WITHOUT}"
                )
        return spaces
    for outer, inner in itertools.pairwise(layers[: layers.index(owner) + 1]):
        if isinstance(outer, gym.ActionWrapper) or _space(outer, "action") != _space(inner, "action"):
            raise UsageError(
                f"The wrapper {type(outer).__name__} changes actions, so {bounds.place(source)} does not apply to the "
                f"agent's. Take it out, or give it an action_bounds method of its own. {WITHOUT}"
            )
    found = bounds.with_source(spaces, source)
    try:
        bounds.read(found.actions, bounds.given(found, *first, attribute(layers, bounds.KEY)))
    except ValueError as error:
        raise UsageError(f"In {bounds.place(source)} after a reset, {error}. {WITHOUT}") from error
    return found


def _space(layer: Any, kind: str) -> Any:
    return getattr(layer, f"single_{kind}_space" if isinstance(layer, gym.vector.VectorEnv) else f"{kind}_space")


def _observes_them(layer: Any) -> bool:
    space = _space(layer, "observation")
    return isinstance(space, gym.spaces.Dict) and bounds.KEY in space.spaces


def _offers_them(layer: Any) -> bool:
    """A plain attribute of that name may also be an option of the env, from which it made its action space."""
    if bounds.KEY not in dir(layer):
        return False
    value = vars(layer).get(bounds.KEY, getattr(type(layer), bounds.KEY, None))
    if callable(value) or isinstance(value, property | dict):
        return True
    own = actions_of(_space(layer, "action"))
    pairs = np.transpose([own.low, own.high])
    try:
        is_the_space = np.shape(value) == pairs.shape and np.allclose(value, pairs)
    except (ValueError, TypeError):
        return True
    return not (value is None or np.isscalar(value) or is_the_space)
