"""Finding where an env keeps its action mask. One that is plainly a mask is used, and one that may be stops the run."""

import dataclasses
import functools
import inspect
import itertools
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rltrain.errors import UsageError, did_you_mean
from rltrain.spaces import Leaf, Spaces, masks, nests
from rltrain.spaces.actions import Path
from rltrain.spaces.observations import Source

LEGAL = "(valid|legal|available|avail|allowed)"
SURE = re.compile(rf"(get_)?({LEGAL}_)?actions?_?masks?", re.IGNORECASE)
GETTER = re.compile(rf"(get_)?(masks?|{LEGAL}_(actions|moves|masks?))", re.IGNORECASE)  # It is safe to call.
LIKELY = re.compile(rf"(?!_).*mask.*|{GETTER.pattern}", re.IGNORECASE)
USUAL: list[tuple[Source, Path]] = [
    ("observation", (masks.KEY,)),
    ("method", (masks.METHOD,)),
    ("info", (masks.KEY,)),
]
WITHOUT = "To train without a mask, set env.action_mask=false."
ONLY_IN_STEP = f"the env's step gives an action mask in its info, but its reset does not. Give it there too. {WITHOUT}"


class Offer(NamedTuple):
    source: Source
    path: Path
    get: Callable[[], Any]

    @property
    def name(self) -> str:
        return str(self.path[-1])

    @property
    def is_usual(self) -> bool:
        return (self.source, self.path) in USUAL

    @property
    def rank(self) -> int:
        return USUAL.index((self.source, self.path)) if self.is_usual else len(USUAL)


def with_masks(spaces: Spaces, layers: Sequence[Any], first: tuple[Any, dict[str, Any]], name: str | None) -> Spaces:
    """`first` is what the outermost of the `layers` gave at a reset. `name` is the user's choice, if there is one."""
    offers = sorted(_offers(spaces, layers, *first, name), key=lambda offer: offer.rank)
    if name is not None:
        named = [offer for offer in offers if name in (offer.name, ".".join(map(str, offer.path)))]
        if not named:
            raise UsageError(
                f"env.action_mask={name}, but the env has no observation key, info key, method or attribute of that "
                f"name after a reset.{did_you_mean(name, [offer.name for offer in offers])}"
            )
        return _using(spaces, named[0])
    for offer in offers:
        if SURE.fullmatch(offer.name) and ((offer.is_usual and offer.source != "method") or _is_given(offer)):
            return _using(spaces, offer)
    for offer in offers:
        if LIKELY.fullmatch(offer.name) and _could_be_one(spaces, offer):
            raise UsageError(
                f"It is unclear whether {masks.place(offer.source, offer.path)} is an action mask. If it is true for "
                f"each legal action, set env.action_mask={offer.name}. {WITHOUT}"
            )
    _refuse_hidden(spaces, layers)
    return spaces


def attribute(layers: Sequence[Any], name: str) -> Callable[[], Any] | None:
    """What gives its present value in the outermost layer that has it, be it a method, a property or a plain one."""
    for layer in layers:
        if name in dir(layer) or (name == masks.METHOD and hasattr(layer, name)):
            return functools.partial(_value, layer, name)
    return None


def attribute_of_one(layers: Sequence[Any], name: str) -> Callable[[], Any] | None:
    """The same, where the layers may go on into a vector env that has one lane."""
    for layer in layers:
        if get := attribute([layer], name):
            return functools.partial(_first_lane, get) if isinstance(layer, gym.vector.VectorEnv) else get
    return None


def at_the_end(get: Callable[[], Any]) -> Any:
    """After a time limit, a mask makes the value of what would have come next exact. But an env need not have one."""
    try:
        return get()
    except Exception:
        return None


def _value(layer: Any, name: str) -> Any:
    value = getattr(layer, name)
    return value() if callable(value) else value


def _first_lane(get: Callable[[], Any]) -> Any:
    value = get()
    if value is None or np.isscalar(value):
        return value
    return value[0] if isinstance(value, tuple | list) else nests.row(value, 0)


def _offers(
    spaces: Spaces, layers: Sequence[Any], observation: Any, info: dict[str, Any], name: str | None
) -> Iterator[Offer]:
    for path in _paths(layers[0].observation_space):
        there = masks.with_source(spaces, "observation", path)
        yield Offer("observation", path, functools.partial(masks.given, there, observation, {}))
    for key in info:
        yield Offer("info", (key,), functools.partial(operator.getitem, info, key))
    for layer in layers:
        for key in dict.fromkeys([masks.METHOD, *dir(layer)]):
            is_wanted = key == name or (LIKELY.fullmatch(key) and _is_safe_to_get(layer, key))
            if is_wanted and (get := attribute_of_one([layer], key)):
                yield Offer("method", (key,), get)


def _paths(space: gym.Space[Any], path: Path = ()) -> Iterator[Path]:
    for key, child in space.items() if isinstance(space, gym.spaces.Dict) else ():
        yield (*path, key)
        yield from _paths(child, (*path, key))


def _is_safe_to_get(layer: Any, name: str) -> bool:
    if name == masks.METHOD or not callable(inspect.getattr_static(layer, name, None)):
        return True
    if not (SURE.fullmatch(name) or GETTER.fullmatch(name)):
        return False
    parameters = inspect.signature(getattr(layer, name)).parameters.values()
    return all(x.default is not x.empty or x.kind in (x.VAR_POSITIONAL, x.VAR_KEYWORD) for x in parameters)


def _is_given(offer: Offer) -> bool:
    """An attribute of that name may also be an option of the env."""
    value = offer.get()
    return value is not None and not np.isscalar(value)


def _could_be_one(spaces: Spaces, offer: Offer) -> bool:
    try:
        value = offer.get()
        masks.flat(spaces, value)
    except Exception:
        return False
    if spaces.picked and np.isscalar(value):  # With a pick, a mask may have any length.
        return False
    return value is not None and not (isinstance(value, np.ndarray | list) and _has_counts(value))


def _has_counts(value: Any) -> bool:
    """Such as the numbers of the legal actions."""
    return any(np.isscalar(item) and item not in (0, 1) and not item < 0 for item in value)  # type: ignore[operator]


def _using(spaces: Spaces, offer: Offer) -> Spaces:
    found = masks.with_source(spaces, offer.source, offer.path)
    try:
        return dataclasses.replace(found, mask_adds=masks.is_additive(spaces.actions, offer.get()))
    except (ValueError, LookupError):  # Reading it will say what is wrong.
        return found


def _refuse_hidden(spaces: Spaces, layers: Sequence[Any]) -> None:
    for outer, inner in itertools.pairwise(layers):
        space = inner.single_observation_space if isinstance(inner, gym.vector.VectorEnv) else inner.observation_space
        for path in _paths(space):
            leaf = Leaf(path, (), "").pick(space)
            fits = path[-1] == "mask" and leaf.shape == (sum(spaces.actions.sizes),)
            if (SURE.fullmatch(str(path[-1])) or fits) and path not in _paths(layers[0].observation_space):
                raise UsageError(
                    f"The wrapper {type(outer).__name__} hides the action mask in {masks.place('observation', path)}. "
                    f"Take it out, since rltrain reads Dict observations itself. {WITHOUT}"
                )
