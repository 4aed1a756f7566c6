"""A table as episodes. Each row has an observation, the action that was taken on it, and the reward that followed."""

import copy
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rltrain.data.fitting import SLACK
from rltrain.data.settings import LISTED_COLUMNS, DataSettings
from rltrain.data.tables import layout
from rltrain.data.tables.columns import Column, listing, setting_to_fill
from rltrain.data.tables.files import key_of, read_sheet
from rltrain.errors import UsageError
from rltrain.spaces import Spaces, bounds, masks, names
from rltrain.types import Array, Episode, Observation

NEEDED = ("observation", "action", "reward")
MARKS = {"point": ".", "comma": ",", None: None}


class Table:
    def __init__(
        self, settings: DataSettings, metrics: Collection[str], env: Spaces | None, ends: Callable[[Array], Array]
    ) -> None:
        """With no column for it, `ends` says from their lengths which episodes terminated."""
        self.path = Path(str(settings.path))
        roles = {role: own if role in LISTED_COLUMNS else [own] for role, own in settings.columns.items() if own}
        own_names = {} if env is None else _names_in(env)
        wanted = [name for own in (*roles.values(), *own_names.values(), metrics) for name in own]
        as_text = [*roles.get("episode", ()), *settings.categories]
        sheet = read_sheet(self.path, wanted, as_text, MARKS[settings.decimal])
        present = set(map(key_of, sheet.header))
        for role, own in own_names.items():
            keys = set(map(key_of, own))
            if keys <= present and set(map(key_of, roles.get(role, own))) == keys:  # In the env's order, then.
                roles[role] = own
        if missing := [role for role in NEEDED if role not in roles]:
            words = setting_to_fill(sheet, missing if "episode" in roles else ["episode", *missing])
            raise UsageError(f"Say which columns of {self.path} hold what. {listing(sheet)} Fill in and add:\n{words}")
        named = {key_of(name): name for name in roles.get("metrics", ())}
        roles["metrics"] = list((named | {key_of(x): x for x in metrics if key_of(x) in present}).values())
        self._columns = {role: [Column(sheet, name, role) for name in own] for role, own in roles.items()}
        self._labels = self._given_labels(settings.categories)
        self._arrange(ends)

    def spaces(self, frames: int) -> Spaces:
        """For a run with no env."""
        found = layout.spaces_of(self._columns["observation"], self._columns["action"], self._labels, frames)
        if "action_mask" in self._columns:
            found = masks.with_source(found, "info", (masks.KEY,))
        return bounds.with_source(found, "info") if self._columns.keys() & {"action_low", "action_high"} else found

    def fitted(self, spaces: Spaces) -> Iterator[tuple[Episode, dict[str, Array]]]:
        """Each with its metrics. Where no row gives its last observation, the one before stands for that."""
        leaves = self._leaves(spaces)
        within = self._bounds(spaces) if spaces.bounds_source else None
        action = self._actions(spaces, within)
        mask = self._mask(spaces, action) if spaces.mask_source else None
        if within is not None:
            leaves.append(within[self._acted])
        whole = Observation(tuple(leaves), None if mask is None else mask[self._acted])
        reward = self._columns["reward"][0].numbers()
        metrics = {column.name: _sparse(column) for column in self._columns["metrics"]}
        ends = np.cumsum(self._lengths).tolist()
        for number, (start, end, terminated) in enumerate(
            zip([0, *ends], ends, self._terminated.tolist(), strict=False)
        ):
            seen = slice(start + number, end + number + 1)
            obs = Observation(tuple([x[seen] for x in whole.leaves]), None if whole.mask is None else whole.mask[seen])
            told = {name: values[start:end] for name, values in metrics.items()}
            yield Episode(obs, action[start:end], reward[start:end], terminated), told

    def metric_means(self) -> dict[str, float]:
        """Over the rows."""
        found = {column.name: _sparse(column) for column in self._columns["metrics"]}
        return {name: float(np.nanmean(values)) for name, values in found.items() if not np.isnan(values).all()}

    def _given_labels(self, categories: dict[str, Any]) -> dict[str, Any]:
        used = {key_of(x.name): x.name for role in ("observation", "action") for x in self._columns[role]}
        for name in categories:
            if key_of(name) not in used:
                raise UsageError(f"data.categories names {name}, which is no column of an observation or an action.")
        return {used[key_of(name)]: labels for name, labels in categories.items()}

    def _arrange(self, ends: Callable[[Array], Array]) -> None:
        """Observations get a row for each step and one more for each episode, and other columns one for each step."""
        columns = self._columns
        every = [column for own in columns.values() for column in own]
        is_blank = np.all([column.is_empty for column in every], 0)
        for column in every if is_blank.any() else ():
            column.keep(np.flatnonzero(~is_blank))
        is_step = ~np.all([x.is_empty for x in (*columns["action"], *columns["reward"])], 0)
        if not is_step.any():
            raise UsageError(f"{self.path} has no rows with an action under its header.")
        for role, own in columns.items():
            for column in own if role != "metrics" else ():
                column.require_filled(None if role in ("episode", "time", "observation") else ~is_step)
        order = np.arange(len(is_step))
        if "time" in columns:
            order = np.argsort(times := columns["time"][0].order(), kind="stable")
        groups = columns["episode"][0].groups()[0][order] if "episode" in columns else np.zeros(len(order), int)
        groups = np.unique(groups, return_index=True)[1][groups]  # Episodes come in the order that they begin.
        order, groups = order[np.argsort(groups, kind="stable")], np.sort(groups)
        is_last = np.append(np.diff(groups) != 0, True)
        if "time" in columns:
            repeats = order[1:][(np.diff(times[order]) == 0) & ~is_last[:-1]]
            columns["time"][0].refuse(np.isin(np.arange(len(order)), repeats), "as another row of its episode does")
        is_step = is_step[order]
        flags = np.zeros(len(order), bool)
        if "terminated" in columns:
            flagged = columns["terminated"][0]
            is_told = ~flagged.is_empty[order]
            flagged.keep(order[is_told])
            flags[is_told] = flagged.flags()
            is_last |= flags & np.append(is_step[1:], True)
        is_first = np.append(True, is_last[:-1])
        columns["action"][0].require_filled(~np.isin(np.arange(len(order)), order[~is_step & (is_first | ~is_last)]))
        starts = np.flatnonzero(is_first)
        self._lengths = np.add.reduceat(is_step.astype(int), starts)
        self._terminated = np.logical_or.reduceat(flags, starts) if "terminated" in columns else ends(self._lengths)
        self.step_count, self.episode_count = int(is_step.sum()), len(starts)
        seen = np.repeat(np.arange(len(order)), 1 + (is_last & is_step))
        self._acted = (np.cumsum(is_step) - 1)[seen]
        for role in columns.keys() - {"episode", "time", "terminated"}:
            for column in columns[role]:
                column.keep(order[seen] if role == "observation" else order[is_step])

    def _leaves(self, spaces: Spaces) -> list[Array]:
        pairs = self._paired("observation", names.inputs(spaces, math.inf))
        leaves = []
        for number, leaf in enumerate(names.frames_of(spaces)):
            is_whole = np.dtype(leaf.dtype).kind != "f"
            values = np.column_stack([self._values(c, x, is_whole) for c, x in pairs if x.array == number])
            values = values.astype(leaf.dtype).reshape(-1, *leaf.shape)
            leaves.append(leaf.shifted(values) if leaf.origin else values)
        return leaves

    def _actions(self, spaces: Spaces, within: Array | None) -> Array:
        action = spaces.actions.blank(self.step_count)
        pairs = self._paired("action", names.outputs(spaces.actions))
        for number, part in enumerate(spaces.actions.parts):
            own = [(column, element) for column, element in pairs if element.array == number]
            values = np.column_stack([self._values(*pair, False) for pair in own])
            if part.actions.sizes:
                action[:, part.columns] = values - part.actions.starts
                continue
            allowed = None if within is None else within[..., part.amounts]
            _, radius, low, high = part.actions.scaling
            low, high = (low, high) if allowed is None else (allowed[:, 0], allowed[:, 1])
            is_outside = (values < low - SLACK * radius) | (values > high + SLACK * radius)
            for (column, x), wrong in zip(own, is_outside.T, strict=True):
                whole = f"the action space's {part.actions.low[x.index]:g} to {part.actions.high[x.index]:g}"
                column.refuse(wrong, f"which is outside {whole if allowed is None else 'the bounds of that step'}")
            action[:, part.columns] = part.actions.amounts_for(values, allowed)
        return action

    def _bounds(self, spaces: Spaces) -> Array:
        actions = spaces.actions
        sides = [self._listed(role, len(actions.low), "action_bounds") for role in ("action_low", "action_high")]
        low, high = (np.column_stack([x.numbers() for x in own]).clip(actions.low, actions.high) for own in sides)
        for column, wrong in zip(sides[0], (low > high).T, strict=True):
            column.refuse(wrong, "which is above that step's upper bound")
        return np.stack([low, high], 1).astype(spaces.plain.leaves[-1].dtype)

    def _mask(self, spaces: Spaces, action: Array) -> Array:
        mask = np.column_stack([x.flags() for x in self._listed("action_mask", sum(spaces.actions.sizes), masks.KEY)])
        self._columns["action"][0].refuse(~spaces.actions.are_legal(action, mask), "which that row's mask forbids")
        return mask

    def _listed(self, role: str, count: int, key: str) -> list[Column]:
        if len(own := self._columns.get(role, [])) != count:
            raise UsageError(
                f"This run has {key.replace('_', ' ').removesuffix('s')}s, so data.columns.{role} must list {count} of "
                f"the columns of {self.path}, and not {len(own)}. Or set env.{key}=false, to do without."
            )
        return own

    def _paired(self, role: str, elements: Sequence[names.Element]) -> list[tuple[Column, names.Element]]:
        if len(columns := self._columns[role]) != len(elements):
            shown = ", ".join(element.name for element in elements[:30])
            raise UsageError(f"data.columns.{role} lists {len(columns)}, but the env has {len(elements)}: {shown}.")
        return list(zip(columns, elements, strict=True))

    def _values(self, column: Column, element: names.Element, is_whole: bool) -> Array:
        """In the env's units."""
        if column.name in self._labels or ((element.values or is_whole) and column.is_text):
            if not (labels := self._labels.get(column.name, element.labels)):
                found = ",".join(column.labels()[:20])
                fix = f"Put data.categories.{column.name}=[{found}] in the order of the env's numbers"
                column.refuse(np.ones(len(column.cells), bool), f"but the env has a number there. {fix}")
            values = column.codes(labels) + element.values.start
        else:
            values = column.numbers()
        if own := element.values:
            column.refuse((values < own[0]) | (values > own[-1]), f"which is outside its space's {own[0]} to {own[-1]}")
        if own or is_whole:
            column.refuse(values % 1 != 0, "but its space has whole numbers")
        return values


def _names_in(spaces: Spaces) -> dict[str, list[str]]:
    """Those that a person has chosen, as names or as keys."""
    arrays = {"observation": [(x.path, x) for x in spaces.observed], "action": [x[:2] for x in spaces.actions.parts]}
    elements = {"observation": names.inputs(spaces), "action": names.outputs(spaces.actions)}
    is_named = {role: all(path or array.names for path, array in own) for role, own in arrays.items()}  # type: ignore[attr-defined]
    return {role: [x.name for x in own] for role, own in elements.items() if is_named[role] and own}


def _sparse(column: Column) -> Array:
    """NaN where it is empty, since a metric may come only at an episode's end."""
    values = np.full(len(column.cells), np.nan)
    told = copy.copy(column)
    told.keep(rows := np.flatnonzero(~column.is_empty))
    values[rows] = told.numbers()
    return values
