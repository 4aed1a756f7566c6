"""Checking logged episodes against a run's spaces, and putting them into the agent's units."""

import logging
from typing import Any

import gymnasium as gym
import numpy as np

from rltrain.errors import UsageError
from rltrain.spaces import FLOAT32_MAX, Leaf, Spaces, bounds, leaves_of, masks, nests
from rltrain.spaces.actions import Actions, Part, Path, actions_of
from rltrain.text.figures import figure
from rltrain.types import Array, Episode, Observation

logger = logging.getLogger(__name__)

SLACK = 1e-4  # An action may be this share of its range's radius outside it, from rounding.
OTHER_ENV = (
    "Name the env that it came from with env=, with the same env.kwargs and env.wrappers, or write the data with the "
    "env's spaces. agent=bc and agent=iql need no env."
)
NO_MASKS = "Or set env.action_mask=false."


def spaces_of(
    observations: gym.Space[Any],
    actions: gym.Space[Any],
    frames: int = 1,
    mask: str | None = None,
    in_infos: bool = False,
) -> Spaces:
    """Those of a run with no env. Given the key of a `mask`, it uses any in the observations or else `in_infos`."""
    stacked = observations if frames == 1 else gym.vector.utils.batch_space(observations, frames)
    found = Spaces(tuple(leaves_of(stacked)), actions_of(actions), frames=frames)
    if mask is None or not found.actions.sizes:
        return found
    if isinstance(observations, gym.spaces.Dict) and mask in observations.spaces:
        return masks.with_source(found, "observation", (mask,))
    return masks.with_source(found, "info", (masks.KEY,)) if in_infos else found


class Fitter:
    def __init__(self, name: str, observations: gym.Space[Any], actions: gym.Space[Any], spaces: Spaces) -> None:
        """`name` says which data it is, `observations` and `actions` are its spaces, and `spaces` are the run's."""
        self._name = name
        self._spaces = spaces
        self._leaves = [leaf.frame_of(spaces.frames) for leaf in spaces.observed]
        logged = {leaf.path: leaf for leaf in leaves_of(observations)}
        for leaf in self._leaves:
            self._require_same(_field("observations", leaf.path), _show_leaf(logged.get(leaf.path)), _show_leaf(leaf))
        there, here = (
            {part.path: part.actions for part in side.parts} for side in (actions_of(actions), spaces.actions)
        )
        for path in here | there:
            self._require_same(_field("actions", path), _show_part(there.get(path)), _show_part(here.get(path)))
        boxes = {leaf.path: leaf.pick(observations) for leaf in self._leaves}
        self._bounded = {
            path: box
            for path, box in boxes.items()
            if isinstance(box, gym.spaces.Box) and (box.bounded_below.any() or box.bounded_above.any())
        }

    def episode(self, number: int, raw: dict[str, Any]) -> Episode:
        self._number = number
        reward = self._array(raw["rewards"], "rewards", len(raw["rewards"]), ())
        steps = len(reward)
        if not steps:
            raise self._fault("rewards", "are empty. Leave out episodes with no step")
        for name in ("terminations", "truncations"):
            flags = self._array(raw[name], name, steps, ())
            if flags[:-1].any():
                step = np.flatnonzero(flags)[0]
                raise self._fault(name, f"end it at step {step}, of {steps}. Begin a new episode after that step")
        leaves = tuple(self._leaf(leaf, raw["observations"], steps + 1) for leaf in self._leaves)
        within = self._bounds(raw, steps) if self._spaces.bounds_source else None
        action = self._spaces.actions.blank(steps)
        for part in self._spaces.actions.parts:
            action[:, part.columns] = self._action(part, raw["actions"], steps, within)
        leaves = leaves if within is None else (*leaves, within)
        mask = self._mask(raw, action) if self._spaces.mask_source else None
        return Episode(Observation(leaves, mask), action, reward.astype(np.float64), bool(np.any(raw["terminations"])))

    def _leaf(self, leaf: Leaf, observations: Any, count: int) -> Array:
        field = _field("observations", leaf.path)
        values = self._array(leaf.pick(observations), field, count, leaf.shape)
        with np.errstate(all="ignore"):
            cast = values.astype(leaf.dtype, copy=False)
        if cast is not values and cast.dtype.kind != "f":
            self._refuse(cast != values, values, field, f"which is no {leaf.dtype}. Correct it, or the space")
        if leaf.sizes:
            self._categories(cast.reshape(count, -1), leaf, field)
        if (box := self._bounded.get(leaf.path)) and ((cast < box.low).any() or (cast > box.high).any()):
            self._bounded = {}  # Envs often leave their own bounds, and no network depends on those.
            problem = "leave the bounds of their space. Check their units"
            logger.warning("%s", self._fault(field, problem), extra={"once": True})
        return leaf.shifted(cast) if leaf.origin else cast

    def _action(self, part: Part, actions: Any, count: int, within: Array | None) -> Array:
        field = _field("actions", part.path)
        own = part.actions
        values = self._array(Leaf(part.path, (), "").pick(actions), field, count, own.shape).reshape(count, -1)
        if own.sizes:
            return self._categories(values, own, field)
        allowed = None if within is None else within[:-1, :, part.amounts]
        _, radius, low, high = own.scaling
        low, high = (low, high) if allowed is None else (allowed[:, 0], allowed[:, 1])
        slack = SLACK * radius
        whose = "the action space's" if within is None else "that step's action"
        why = f"which is outside {whose} bounds. Clip the actions to those"
        self._refuse((values < low - slack) | (values > high + slack), values, field, why)
        return own.amounts_for(values, allowed)

    def _bounds(self, raw: dict[str, Any], steps: int) -> Array:
        holder = "observations" if self._spaces.bounds_source == "observation" else "infos"
        field = _field(holder, (bounds.KEY,))
        if bounds.KEY not in (raw.get(holder) or {}):
            problem = "are missing, but the env has action bounds. Record them too. Or set env.action_bounds=false"
            raise self._fault(field, problem)
        found: list[Array] = []
        try:
            for pair in nests.rows(raw[holder][bounds.KEY]):
                found.append(bounds.read(self._spaces.actions, pair, needed=len(found) < steps))
        except ValueError as error:
            raise self._fault(field, f"cannot be read at step {len(found)}: {error}") from error
        return self._array(found, field, steps + 1, (2, len(self._spaces.actions.low)))

    def _categories(self, values: Array, space: Leaf | Actions, field: str) -> Array:
        counted = values - np.array(space.starts)
        unknown = (counted < 0) | (counted >= space.sizes) | (counted % 1 != 0)
        self._refuse(unknown, values, field, "which is not in their space. Correct it, or the space")
        return counted

    def _mask(self, raw: dict[str, Any], action: Array) -> Array:
        actions = self._spaces.actions
        holder = "observations" if self._spaces.mask_source == "observation" else "infos"
        path = self._spaces.mask_path if holder == "observations" else (masks.KEY,)
        field = _field(holder, path)
        try:
            given = Leaf(path, (), "").pick(raw.get(holder))
        except ValueError:
            problem = f"are missing, but the env has action masks. Record them too. {NO_MASKS[:-1]}"
            raise self._fault(field, problem) from None
        try:
            if isinstance(given, dict | tuple):
                given = [masks.flat(self._spaces, value) for value in nests.rows(given)]
            flat = np.reshape(given, (len(given), -1))
            flat = masks.flags(flat, masks.is_additive(actions, flat))
        except ValueError as error:
            raise self._fault(field, f"cannot be read: {error}") from error
        mask = self._array(flat, field, len(action) + 1, (sum(actions.sizes),))
        if not (legal := actions.are_legal(action, mask[:-1])).all():
            raise self._fault(field, f"forbid the action at step {np.argmin(legal)}. Correct them. {NO_MASKS[:-1]}")
        mask[-1] = masks.read(self._spaces, mask[-1], needed=False)
        return mask

    def _array(self, given: Any, field: str, count: int, shape: tuple[int, ...]) -> Array:
        values = np.asarray(given)
        if values.dtype.kind not in "biuf":
            raise self._fault(field, f"are {values.dtype}, but they must be numbers")
        if values.shape != (count, *shape):
            if values.shape[:1] != (count,) or values.size != count or np.prod(shape) != 1:
                rule = "An episode has one observation more than it has actions, rewards and flags"
                if values.shape[:1] == (count,):
                    rule = "Give them the columns that their space has"
                raise self._fault(field, f"have the shape {values.shape}, and not {(count, *shape)}. {rule}")
            values = values.reshape(count, *shape)
        if values.dtype.kind == "f":
            unfit = ~(np.abs(values) <= FLOAT32_MAX if values.itemsize > 4 else np.isfinite(values))
            self._refuse(unfit, values, field, "which is no finite float32. Correct it, or leave the episode out")
        return values

    def _refuse(self, wrong: Array, values: Array, field: str, why: str) -> None:
        if wrong.any():
            index = tuple(np.argwhere(wrong)[0])
            value = values[index].item()
            text = "NaN" if value != value else f"{value:.7g}"
            raise self._fault(field, f"hold {text} at step {index[0]}, {why}")

    def _fault(self, field: str, problem: str) -> UsageError:
        return UsageError(f"In episode {self._number} of {self._name}, the {field} {problem}.")

    def _require_same(self, field: str, there: tuple[str, Any], here: tuple[str, Any]) -> None:
        if there != here:
            detail = " with other values" if there[0] == here[0] else ""
            raise UsageError(
                f"In {self._name}, the {field} are {there[0]}, but the env's are {here[0]}{detail}. {OTHER_ENV}"
            )


def _field(name: str, path: Path) -> str:
    return name + "".join(f"[{key!r}]" for key in path)


def _show_leaf(leaf: Leaf | None) -> tuple[str, Any]:
    """Words for it, and what else must be equal. Its precision need not be."""
    if leaf is None:
        return "absent", None
    if leaf.sizes:
        return _show_categories(leaf), (leaf.sizes, leaf.starts)
    kind = "bytes" if leaf.dtype == "uint8" else "real numbers" if leaf.dtype[0] == "f" else "whole numbers"
    return f"{kind} of shape {leaf.shape}", leaf.scale


def _show_part(part: Actions | None) -> tuple[str, Any]:
    if part is None:
        return "absent", None
    if part.sizes:
        return _show_categories(part), (part.sizes, part.starts)
    low, high = np.float32(part.low).tolist(), np.float32(part.high).tolist()  # type: ignore[arg-type]
    bounds = f"bounds from {figure(min(part.low))} to {figure(max(part.high))}"
    return f"amounts of shape {part.shape} with {bounds}", (low, high)


def _show_categories(space: Leaf | Actions) -> str:
    return f"categories of shape {space.shape}, with {' x '.join(map(str, space.sizes[:6]))} options"
