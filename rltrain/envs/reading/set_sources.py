"""Finding which padded Boxes are sets, and which set an action picks from, in the settings or else in the metadata."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from rltrain.errors import UsageError, did_you_mean
from rltrain.spaces import Leaf, Spaces
from rltrain.spaces.names import array_name
from rltrain.spaces.sets import MOST_ELEMENTS, SetLeaf


def with_sets(spaces: Spaces, settings: Any, metadata: Mapping[str, Any], shared: bool = False) -> Spaces:
    """`settings` are an `EnvFactory`. If they are `shared` by a game's teams, a key may be that of another team."""
    leaves = {array_name(leaf.path, "observation"): leaf for leaf in spaces.leaves}
    for key in settings.sets:
        if key in leaves:
            leaves[key] = _padded(key, leaves[key])
        elif not shared:
            raise UsageError(f"env.sets names {key}, but the observation's arrays are {', '.join(leaves)}.")
    if settings.sets:
        spaces = dataclasses.replace(spaces, leaves=tuple(leaves.values()))
    picks = metadata.get("action_picks") if settings.action_picks is None else settings.action_picks
    if picks and (spaces.sets or not shared):
        spaces = _picking(spaces, picks)
    for key in () if shared else settings.set_room.keys() - spaces.rooms.keys():
        raise UsageError(f"env.set_room.{key} names no set. The env has {', '.join(spaces.rooms) or 'none'}.")
    for leaf in spaces.sets.values():
        if settings.set_room.get(leaf.key, 0) > leaf.limit:
            raise UsageError(f"env.set_room.{leaf.key} can be at most {leaf.limit:,}.")
    return spaces.with_rooms(settings.set_room)


def with_picks(spaces: Spaces) -> Spaces:
    """Once the env's own mask has been looked for."""
    return dataclasses.replace(spaces, mask_source="picks") if spaces.picked and not spaces.mask_source else spaces


def _padded(key: str, leaf: Leaf) -> SetLeaf:
    if isinstance(leaf, SetLeaf):
        return leaf
    if leaf.sizes or not leaf.shape or not 0 < leaf.shape[0] <= MOST_ELEMENTS:
        raise UsageError(
            f"env.sets names {key}, which must be a Box with 1 to {MOST_ELEMENTS:,} rows, one for each element."
        )
    return SetLeaf.of(leaf.path, "padded", (Leaf((), leaf.shape[1:], leaf.dtype),), leaf.shape[0])


def _picking(spaces: Spaces, picks: Any) -> Spaces:
    parts = {array_name(x.path, "action"): x for x in spaces.actions.parts if x.actions.kind == "Discrete"}
    if isinstance(picks, Mapping) and len(picks) > 1:
        raise UsageError("env.action_picks can name only one part of the action. Let the env take the picks in turn.")
    part, key = next(iter(picks.items())) if isinstance(picks, Mapping) else (None, picks)
    sets = {
        array_name(leaf.path, "observation"): number for number, leaf in spaces.sets.items() if leaf.form != "edges"
    }
    names = [name for name in (key, f"{key}.nodes", "nodes" if key == "observation" else None) if name in sets]
    if not names:
        known = f"Its sets are {', '.join(sets)}." if sets else "For a padded Box, also list it in env.sets."
        raise UsageError(
            f"env.action_picks names {key}, which is no set of the observation.{did_you_mean(str(key), sets)} {known}"
        )
    if part is None and len(parts) == 1:
        (part,) = parts
    if part not in parts:
        fix = f"Say which, as in env.action_picks={{{next(iter(parts))}:{key}}}." if parts else "It has none."
        raise UsageError(f"env.action_picks needs a Discrete part of the action. {fix}")
    leaves = list(spaces.leaves)
    leaves[sets[names[0]]] = dataclasses.replace(spaces.sets[sets[names[0]]], choice=parts[part].columns.start)
    return dataclasses.replace(spaces, leaves=tuple(leaves))
