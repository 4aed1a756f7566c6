"""A vector env's observations, masks, bounds and rewards, copied and checked."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rltrain.envs.failures import BrokenContract
from rltrain.envs.making.vector import Vector
from rltrain.envs.making.wrappers import layers
from rltrain.envs.reading import contract
from rltrain.envs.reading.infos import FINAL_OBS, final_observation, lane_info, step_info
from rltrain.envs.reading.mask_sources import at_the_end, attribute
from rltrain.envs.stepping.vector import saving
from rltrain.spaces import FLOAT32_MAX, Spaces, bounds, masks, nests
from rltrain.types import Array


class Reader:
    """Its parts are the leaves of one frame, and then the mask if there is one."""

    def __init__(self, env: Vector, spaces: Spaces) -> None:
        self._count = env.num_envs
        self._spaces = spaces
        self._frame = dataclasses.replace(spaces, frames=1)  # The env stacks none.
        self._env = env
        self._getters = functools.cache(self._find_getters)
        self._leaves = [leaf.frame_of(spaces.frames) for leaf in spaces.observed]
        self._columns = [dataclasses.replace(x, shape=(self._count, *x.shape), sizes=()) for x in self._leaves]

    def parts(self, observations: Any, infos: Any, over: Array | None = None) -> list[Array]:
        """The lanes whose episodes are `over` need no legal action."""
        try:
            parts = [column.read(column.pick(observations)) for column in self._columns]
            for leaf, part in zip(self._leaves, parts, strict=True):
                if leaf.sizes:
                    offsets = part.reshape(self._count, -1) - leaf.starts
                    for lane in np.flatnonzero(((offsets < 0) | (offsets >= leaf.sizes)).any(1)):
                        leaf.read(part[lane])  # It says what is wrong.
            if self._spaces.bounds_source:
                parts.append(self._bounds(observations, infos, over))
            if self._spaces.mask_source:
                parts.append(self._mask(observations, infos, over))
        except ValueError as error:
            raise contract.bad_output(error) from error
        return parts

    def with_finals(self, parts: list[Array], infos: Any, lanes: list[int]) -> list[Array]:
        """A copy that has the last observations of these lanes, which the env has already reset."""
        parts = [part.copy() for part in parts]
        for lane in lanes:
            if (final := final_observation(infos, lane)) is None:
                raise BrokenContract(f'the vector env resets in the same step, but gives no info["{FINAL_OBS[0]}"]')
            try:
                for part, leaf in zip(parts, self._leaves, strict=False):
                    part[lane] = leaf.read(leaf.pick(final))
                if self._spaces.bounds_source:
                    given = bounds.given(self._frame, final, step_info(infos, lane))
                    parts[len(self._leaves)][lane] = bounds.read(self._spaces.actions, given, needed=False)
                if self._spaces.mask_source:
                    given = masks.given(self._frame, final, step_info(infos, lane))
                    parts[-1][lane] = masks.read(self._spaces, given, needed=False)
            except ValueError as error:
                raise contract.bad_output(error) from error
        return parts

    def rewards(self, rewards: Any) -> Array:
        array = np.asarray(rewards)
        if array.size != self._count:
            raise BrokenContract(f"the vector env's step must give {self._count} rewards, but gave {array.shape}")
        if array.dtype.kind not in "biuf" or not np.abs(array).max() <= FLOAT32_MAX:
            return np.array([contract.read_reward(reward) for reward in array.ravel()])
        return array.astype(np.float64).ravel()

    def _find_getters(self, name: str) -> tuple[Callable[[], Any] | None, list[Any]]:
        """That of the whole vector env, and those of any envs inside it."""
        inner = [attribute(list(layers(env)), name) for env in getattr(self._env.unwrapped, "envs", ())]
        return attribute(list(saving.layers(self._env)), name), inner

    def _ask(self, name: str, over: Array | None) -> Any:
        whole, inner = self._getters(name)
        if whole is not None:
            return whole()
        if not inner:
            return list(self._env.unwrapped.call(name))  # type: ignore[attr-defined]
        return [get() if over is None or not over[lane] else at_the_end(get) for lane, get in enumerate(inner)]

    def _bounds(self, observations: Any, infos: Any, over: Array | None) -> Array:
        """A tuple is the low and the high, each with a row for each lane. Anything else has a pair for each."""
        lanes = range(self._count)
        whole = infos if isinstance(infos, dict) else {}
        given = bounds.given(self._frame, observations, whole, lambda: self._ask(bounds.KEY, over))
        if self._spaces.bounds_source == "info" and not isinstance(given, tuple):
            given = [lane_info(infos, lane).get(bounds.KEY) for lane in lanes]
        if isinstance(given, tuple | dict):
            given = [nests.row(given, lane) for lane in lanes]
        if len(given) != self._count:
            raise ValueError(f"there are {len(given)} action bounds for {self._count} envs")
        return np.array([bounds.read(self._spaces.actions, given[x], over is None or not over[x]) for x in lanes])

    def _mask(self, observations: Any, infos: Any, over: Array | None) -> Array:
        source = self._spaces.mask_source
        if source == "info" and not isinstance(infos, dict):
            given = [masks.given(self._frame, None, info) for info in infos]
        else:
            name = str(self._spaces.mask_path[0])
            given = masks.given(self._frame, observations, infos, lambda: self._ask(name, over))
        if given is None:
            given = [None] * self._count
        elif isinstance(given, dict):
            given = [lane_info(given, lane) for lane in range(self._count)]
        elif isinstance(given, tuple) and source != "method":  # The method's tuple has the lanes, not the parts.
            given = nests.rows(given)
        return masks.read_rows(self._spaces, given, np.ones(self._count, bool) if over is None else ~over)
