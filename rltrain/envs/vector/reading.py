"""A vector env's observations, masks and rewards, copied and checked."""

import dataclasses
from typing import Any

import numpy as np

from rltrain.envs import contract
from rltrain.envs.batch import BrokenContract
from rltrain.envs.vector.infos import FINAL_OBS, lane_info, step_info
from rltrain.envs.vector.lane import mask_method
from rltrain.envs.vector.making import Vector
from rltrain.spaces import FLOAT32_MAX, MASK_KEY, Spaces
from rltrain.types import Array


class Reader:
    """Its parts are the leaves of one frame, and then the mask if there is one."""

    def __init__(self, env: Vector, spaces: Spaces) -> None:
        self._count = env.num_envs
        self._spaces = spaces
        self._masks = mask_method(env)
        self._leaves = [leaf.frame_of(spaces.frames) for leaf in spaces.leaves]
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
            if self._spaces.mask_source:
                parts.append(self._mask(observations, infos, over))
        except ValueError as error:
            raise contract.bad_output(error) from error
        return parts

    def with_finals(self, parts: list[Array], infos: Any, lanes: list[int]) -> list[Array]:
        """A copy that has the last observations of these lanes, which the env has already reset."""
        parts = [part.copy() for part in parts]
        actions = self._spaces.actions
        for lane in lanes:
            if (final := lane_info(infos, lane).get(FINAL_OBS)) is None:
                raise BrokenContract(f'the vector env resets in the same step, but gives no info["{FINAL_OBS}"]')
            try:
                for part, leaf in zip(parts, self._leaves, strict=False):
                    part[lane] = leaf.read(leaf.pick(final))
                if source := self._spaces.mask_source:
                    value = (final if source == "observation" else step_info(infos, lane)).get(MASK_KEY)
                    is_known = value is not None and actions.has_legal_action(actions.read_mask(value))
                    parts[-1][lane] = actions.read_mask(value) if is_known else True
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

    def _mask(self, observations: Any, infos: Any, over: Array | None) -> Array:
        actions = self._spaces.actions
        if self._spaces.mask_source == "method" and self._masks:
            value = self._masks()
        else:
            holder = observations if self._spaces.mask_source == "observation" else infos
            value = holder.get(MASK_KEY) if isinstance(holder, dict) else [own.get(MASK_KEY) for own in holder]
        shape = self._count, sum(actions.sizes)
        if isinstance(value, np.ndarray) and value.shape == shape:
            mask = value.astype(bool)
        elif value is None:
            mask = np.zeros(shape, bool)
        else:
            by_part = isinstance(value, dict) or (isinstance(value, tuple) and self._spaces.mask_source != "method")
            rows = [_row(value, lane) if by_part else value[lane] for lane in range(self._count)]
            mask = np.array([np.zeros(shape[1], bool) if row is None else actions.read_mask(row) for row in rows])
        stuck = ~np.logical_or.reduceat(mask, actions.offsets, axis=1).all(1)
        if (stuck if over is None else stuck & ~over).any():
            raise ValueError("the action mask is missing or leaves no legal action, but the episode has not ended")
        mask[stuck] = True
        return mask


def _row(nest: Any, lane: int) -> Any:
    return lane_info(nest, lane) if isinstance(nest, dict) else tuple(part[lane] for part in nest)
