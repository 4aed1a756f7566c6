"""What people call each element of an observation and of an action. Both count in the order of their arrays."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rltrain.spaces.actions import Actions, Path
from rltrain.spaces.observations import Leaf, Spaces

LARGEST_LISTED = 512  # Elements. A larger array with no names, such as an image, is never taken apart.


@dataclass(frozen=True)
class Element:
    name: str
    array: int  # The number of its leaf, or of its part of the action.
    index: int  # In one flattened frame of that.
    values: range  # Those of a category. Empty for a number.
    labels: tuple[str, ...]

    def label(self, value: float) -> str:
        """Of a category."""
        return self.labels[int(value) - self.values.start] if self.labels else str(int(value))


def inputs(spaces: Spaces, most: float = LARGEST_LISTED) -> list[Element]:
    return [
        element
        for number, leaf in enumerate(frames_of(spaces))
        if number not in spaces.sets and (leaf.names or math.prod(leaf.shape) <= most)
        for element in _elements(leaf, number, array_name(leaf.path, "observation"))
    ]


def outputs(actions: Actions) -> list[Element]:
    return [
        element
        for number, part in enumerate(actions.parts)
        for element in _elements(part.actions, number, array_name(part.path, "action"))
    ]


def frames_of(spaces: Spaces) -> list[Leaf]:
    return [leaf.frame_of(spaces.frames) for leaf in spaces.observed]


def array_name(path: Path, root: str) -> str:
    return ".".join(map(str, path if path and isinstance(path[0], str) else (root, *path)))


def with_observation_names(spaces: Spaces, given: Any, all_leaves: Iterable[Leaf]) -> Spaces:
    """They may cover `all_leaves`, which include any that hold masks or bounds. Raises `ValueError`."""
    own = frames_of(spaces)
    whole = [leaf.frame_of(spaces.frames) for leaf in all_leaves]
    is_whole = not isinstance(given, Mapping) and len(_texts(given)) == sum(math.prod(x.shape) for x in whole)
    found = _shared_out(given, {leaf.path: leaf for leaf in (whole if is_whole else own)})
    named = [replace(leaf, **found.get(leaf.path, {})) for leaf in spaces.observed]
    return replace(spaces, leaves=(*named, *spaces.leaves[len(named) :]))


def with_action_names(spaces: Spaces, given: Any) -> Spaces:
    """Raises `ValueError`."""
    found = _shared_out(given, {part.path: part.actions for part in spaces.actions.parts})
    return replace(spaces, actions=changed_parts(spaces.actions, found))


def changed_parts(actions: Actions, changes: Mapping[Path, dict[str, Any]], path: Path = ()) -> Actions:
    children = tuple((key, changed_parts(child, changes, (*path, key))) for key, child in actions.children)
    return replace(actions, children=children, **changes.get(path, {}))


def _elements(array: Leaf | Actions, number: int, name: str) -> Iterator[Element]:
    for index, place in enumerate(np.ndindex(array.shape)):
        usual = name if math.prod(array.shape) == 1 else f"{name}{list(place)}"
        values = range(array.starts[index], array.starts[index] + array.sizes[index]) if array.sizes else range(0)
        yield Element(array.names[index] if array.names else usual, number, index, values, array.labels)


def _shared_out(given: Any, arrays: Mapping[Path, Leaf | Actions]) -> dict[Path, dict[str, Any]]:
    """For a Dict space, they may come by key. A single category may have a name for each of its values instead."""
    if isinstance(given, Mapping):
        found: dict[Path, dict[str, Any]] = {}
        for key, own in given.items():
            if not (inner := {path[1:]: array for path, array in arrays.items() if path[:1] == (key,)}):
                raise ValueError(f"has the key {key!r}, which the space lacks")
            found |= {(key, *path): value for path, value in _shared_out(own, inner).items()}
        _require_distinct([name for own in found.values() for name in own.get("names", ())])
        return found
    names = _texts(given)
    _require_distinct(names)
    sizes = [math.prod(array.shape) for array in arrays.values()]
    options = next(iter(arrays.values())).sizes if sizes == [1] else ()
    if len(names) == sum(sizes):
        ends = np.cumsum(sizes)
        return {path: {"names": names[end - size : end]} for path, size, end in zip(arrays, sizes, ends, strict=True)}
    if options == (len(names),):
        return {next(iter(arrays)): {"labels": names}}
    otherwise = f", or {options[0]} for its options" if options else ""
    raise ValueError(f"has {len(names)} names, but must have {sum(sizes)}, one for each element{otherwise}")


def _texts(given: Any) -> tuple[str, ...]:
    return tuple(map(str, np.ravel(np.array(given, object))))


def _require_distinct(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1 or not name.strip():
            raise ValueError(f"has the name {name!r} {count} times" if count > 1 else "has an empty name")


def from_row(spaces: Spaces, row: Any) -> Any:
    """An observation, from a value for each input, by name or in order. A category may be given by its label."""
    elements = inputs(spaces)
    if hasattr(row, "keys"):
        row = [row[element.name] for element in elements]
    values = np.ravel(np.array(row, object)).tolist()
    if len(values) != len(elements):
        raise ValueError(f"it takes {len(elements)} values, for {', '.join(x.name for x in elements[:30])}")
    for place, (element, value) in enumerate(zip(elements, values, strict=True)):
        if element.labels and isinstance(value, str):
            known = [label.casefold() for label in element.labels]
            if value.strip().casefold() not in known:
                raise ValueError(f"{element.name} is {value!r}, but the data had only {', '.join(element.labels[:30])}")
            values[place] = known.index(value.strip().casefold())
    first = spaces.observed[0]
    return {x.name: value for x, value in zip(elements, values, strict=True)} if first.path else values


def with_labels(actions: Actions, action: Any) -> Any:
    if actions.kind == "Dict":
        return {key: with_labels(child, action[key]) for key, child in actions.children}
    return actions.labels[action] if actions.labels else action
