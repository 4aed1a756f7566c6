"""What `load_policy` gives: a policy that takes and returns things in the env's own form and units."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from rltrain.agents import Agent
from rltrain.errors import UsageError
from rltrain.jobs.trained import Trained
from rltrain.kernels import to_array
from rltrain.spaces import bounds, masks, names, nests
from rltrain.spaces.sets import Outgrown
from rltrain.types import Array, Observation


class TrainedPolicy:
    """One with a memory, a history or a clock keeps a state for each episode, which `act` and `act_batch` advance."""

    def __init__(self, trained: Trained, device: str, seed: int | None) -> None:
        self._trained = trained
        self._device = device
        self._spaces = trained.spaces.plain
        self._recall = trained.spaces.recall
        self._actor = trained.actor(device, seed)
        self._memory_size = self._actor.policy.memory_size + (self._recall.memory_size if self._recall else 0)
        self._memory: Array | None = None
        self._reads_rows = trained.is_from_a_table

    def reset(self, rows: Any = None) -> None:
        """Call this at the start of each episode. In a batch, `rows` picks those that start, by index or by flag."""
        if rows is None:
            self._memory = None
        elif self._memory is not None:
            self._memory[rows] = 0

    def act(self, observation: Any, action_mask: Any = None, *, action_bounds: Any = None, sample: bool = False) -> Any:
        """The action, ready for `env.step`. It is the greedy one, or with `sample` one drawn as in training."""
        return self._act(self._read_one(observation, action_mask, action_bounds), sample)[0]

    def act_batch(
        self, observations: Any, action_masks: Any = None, *, action_bounds: Any = None, sample: bool = False
    ) -> Any:
        """For a sequence of observations, or a vector env's batch. Gives an array, or a list of nested actions.

        `action_bounds` is a list with a pair for each, or a tuple of the lows and the highs.
        """
        rows = self._rows(observations)
        if isinstance(action_bounds, tuple | Mapping):
            action_bounds = [nests.row(action_bounds, index) for index in range(len(rows))]
        actions = self._act(self._read(rows, action_masks, action_bounds), sample)
        return actions if self._spaces.actions.children else np.array(actions)

    @torch.inference_mode()
    def values(self, observation: Any, action_mask: Any = None, *, action_bounds: Any = None) -> Array | float:
        """The expected discounted return of each Discrete action, if the agent has those, or else of the state."""
        agent, unit = self._learner
        obs = self._read_one(observation, action_mask, action_bounds, needs_mask=False)
        found = agent.values(agent.policy.tensors(self._seen(obs)))
        if found is None:
            raise UsageError(f"{type(agent).__name__} estimates no values.")
        values = unit * to_array(found)[0].astype(np.float64)
        if not values.ndim:
            return float(values)
        return self._trimmed(values if obs.mask is None else np.where(obs.mask[0], values, -np.inf), obs)

    @torch.inference_mode()
    def probabilities(self, observation: Any, action_mask: Any = None, *, action_bounds: Any = None) -> Array:
        """Of each option. With several choices, those of the first come first, as in a mask."""
        policy = self._actor.policy
        obs = self._read_one(observation, action_mask, action_bounds)
        found = policy.probabilities(policy.tensors(self._seen(obs)))
        if found is None:
            raise UsageError(
                "This policy has no probabilities: the DQN family and continuous actions have none. Use values(), "
                "or act(sample=True)."
            )
        return self._trimmed(to_array(found)[0], obs)

    @cached_property
    def _learner(self) -> tuple[Agent, float]:
        with torch.inference_mode(False):
            return self._trained.learner(self._device)

    def _act(self, obs: Observation[Array], sample: bool) -> list[Any]:
        seen = self._seen(obs)
        action, memory = self._trained.chooser(self._actor, sample)(seen)
        if self._recall is not None:
            memory = self._recall.remember(seen, action, memory)
        self._memory = None if memory is None else memory.copy()
        actions = self._spaces.actions.to_env(action, self._spaces.bounds_in(obs.leaves))
        return [names.with_labels(self._spaces.actions, own) for own in actions] if self._reads_rows else actions

    def _seen(self, obs: Observation[Array]) -> Observation[Array]:
        return obs if self._recall is None else self._recall.show(obs)

    def _rows(self, observations: Any) -> Sequence[Any]:
        """A vector env gives a Dict or Tuple space as one nest of arrays."""
        first_key = self._spaces.leaves[0].path[:1]
        is_nest = isinstance(observations, Mapping) or (isinstance(observations, tuple) and first_key == (0,))
        try:
            rows = nests.rows(observations) if is_nest else list(observations)
        except (TypeError, ValueError) as error:
            raise UsageError(f"act_batch needs a row for each observation, but got {observations!r:.80}.") from error
        if not rows:
            raise UsageError("act_batch needs at least one observation.")
        return rows

    def _read_one(self, observation: Any, mask: Any, pair: Any, needs_mask: bool = True) -> Observation[Array]:
        return self._read([observation], None if mask is None else [mask], None if pair is None else [pair], needs_mask)

    def _read(self, observations: Sequence[Any], given: Any, pairs: Any, needs_mask: bool = True) -> Observation[Array]:
        spaces = self._spaces
        count = len(observations)
        memory = spaces.blank(count, self._memory_size).memory if self._memory is None else self._memory
        if memory is not None and len(memory) != count:
            raise UsageError(f"This policy remembers {len(memory)} episodes, not {count}. Call reset() first.")
        if given is None and spaces.mask_source not in (None, "observation", "picks") and needs_mask:
            where = masks.place(spaces.mask_source, spaces.mask_path)
            raise UsageError(f"This policy was trained with action masks, from {where}. Pass that as action_mask=.")
        try:
            if self._reads_rows and spaces.frames == 1:
                observations = [names.from_row(spaces, row) for row in observations]
            leaves = tuple(np.array(column) for column in zip(*map(spaces.read, observations), strict=True))
            if spaces.bounds_source or pairs is not None:
                leaves = (*leaves, self._bounds(observations, pairs))
            if given is None and spaces.mask_source == "observation":
                given = [masks.given(spaces, observation, {}) for observation in observations]
            return Observation(leaves, self._masks(given, leaves), memory)
        except Outgrown as error:
            if not error.enough:
                raise UsageError(f"The policy cannot act on this: {error}.") from error
            self._spaces = spaces.with_rooms(error.enough)
            return self._read(observations, given, pairs, needs_mask)
        except (ValueError, KeyError) as error:
            raise UsageError(f"The policy cannot act on this: {error}.") from error

    def _masks(self, given: Any, leaves: Sequence[Array]) -> Array | None:
        spaces, count = self._spaces, len(leaves[0])
        if given is None and spaces.picked is None:
            return None
        if not spaces.actions.sizes:
            raise ValueError("continuous actions take no action mask")
        rows = [None] * count if given is None else nests.rows(given) if isinstance(given, Mapping) else list(given)
        if spaces.picked is None or len(rows) != count:
            return masks.read_rows(spaces, rows, needed=np.ones(count, bool))
        each = zip(zip(*leaves, strict=True), rows, strict=True)
        return np.array([masks.read_beside(spaces, own, row, needed=row is not None) for own, row in each])

    def _trimmed(self, per_option: Array, obs: Observation[Array]) -> Array:
        """Without the options of a pick that come after its set's last element."""
        if (picked := self._spaces.picked) is None:
            return per_option
        start, exists = self._spaces.actions.offsets[picked[1]], obs.leaves[picked[0]][0, :, 0]
        return np.delete(per_option, np.s_[start + np.flatnonzero(exists).max(initial=0) + 1 : start + len(exists)])

    def _bounds(self, observations: Sequence[Any], pairs: Any) -> Array:
        spaces = self._spaces
        if spaces.bounds_source is None:
            raise ValueError("it was trained without action bounds, so it cannot keep to any. Leave them out")
        if pairs is None and spaces.bounds_source != "observation":
            where = bounds.place(spaces.bounds_source)
            raise ValueError(f"it was trained with action bounds, from {where}. Pass those as action_bounds=")
        pairs = [bounds.given(spaces, observation, {}) for observation in observations] if pairs is None else pairs
        if len(pairs) != len(observations):
            raise ValueError(f"there are {len(pairs)} action bounds for {len(observations)} observations")
        return bounds.as_leaf(spaces, np.array([bounds.read(spaces.actions, pair) for pair in pairs]))
