"""Between the env's units and those in which an agent learns."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from rltrain.agents.parts.moments import RunningMoments
from rltrain.agents.parts.rare_losses import RareLosses
from rltrain.agents.parts.return_scale import ReturnScale
from rltrain.agents.parts.support import SupportWatch
from rltrain.errors import UsageError
from rltrain.kernels.link import Link
from rltrain.networks.features import Featurizer, Normalize
from rltrain.schedules import Schedule
from rltrain.types import Array, Clock, Step

REMEMBERED_STEPS = 1000  # With forgetting, the statistics always cover about this many steps or more.
VARIANCE_FLOOR = 1e-8  # Of normalize_observations=true, as in Stable-Baselines3. With auto there is none.


class Units:
    """Rewards are clipped and multiplied before they are stored, and scaled automatically when they are sampled."""

    def __init__(
        self,
        *,
        reward_clip: float | None,
        reward_scale: float,
        return_scale: ReturnScale | None,
        rare_losses: RareLosses | None,
        normalize: Normalize,
        forgetting: float,
        stand_ins: Mapping[int, int],
        lr_factor: Schedule,
        link: Link,
    ) -> None:
        self.return_scale = return_scale
        self.rare_losses = rare_losses
        self.normalize = normalize
        self.moments: RunningMoments | None = None
        self._reward_clip = reward_clip
        self.reward_scale = reward_scale
        self._forgetting = forgetting
        self._stand_ins = stand_ins
        self._lr_factor = lr_factor
        self._link = link
        self._watch = SupportWatch()

    def serve(self, featurizer: Featurizer) -> None:
        """Keep the statistics by which it normalizes observations."""
        if self.normalize is True and not featurizer.normalize:
            raise UsageError(
                "agent.normalize_observations=true, but this env's observations are all images or categories, "
                "which are never normalized. Set it to false."
            )
        self._featurizer = featurizer
        if featurizer.column_count:
            self._setters = self._link.setter(featurizer.mean), self._link.setter(featurizer.std)
            self.moments = RunningMoments(featurizer.column_count, VARIANCE_FLOOR if self.normalize is True else 0.0)

    @property
    def factor(self) -> float:
        """What stored rewards are multiplied by at present."""
        return 1.0 if self.return_scale is None else self.return_scale.factor

    @property
    def value_unit(self) -> float:
        """What a value of 1 is worth in the env's units."""
        return 1 / self.reward_scale / self.factor

    def observe(self, step: Step, clock: Clock, charge: Array | None = None) -> Step:
        """See a fresh step, and give it back as it should be stored. The buffer will take `charge` off its reward."""
        if self._forgetting:
            age = clock.steps + REMEMBERED_STEPS
            kept = (age / (age + step.count)) ** self._forgetting
            for statistics in (self.moments, self.return_scale):
                if statistics is not None:
                    statistics.fade(kept)
        if self.moments is not None:
            self.measure(step.taken().obs.leaves, at_once=clock.updates == 0)
        if self._reward_clip is not None or self.reward_scale != 1:
            step = step._replace(reward=self.shaped(step.reward))
        if self.rare_losses is not None:
            step = step._replace(reward=self.rare_losses.averaged(step))
        if self.return_scale is not None:
            ended = step.ended if step.idle is None else step.ended | step.idle  # That keeps an idle lane at its start.
            reward = step.reward if charge is None else step.reward - charge
            self.return_scale.see(reward, step.terminated, ended, self._lr_factor(clock), step.lanes)
        return step

    def measure(self, leaves: tuple[Array, ...], at_once: bool) -> None:
        """Add observations to the statistics that normalize them. Unless `at_once`, the next update applies those."""
        if self.moments is None:
            return
        # A goal that never varies in the env would read as 0, but hindsight puts achieved goals in its place.
        relabelled = [tuple(leaves[self._stand_ins.get(i, i)] for i in range(len(leaves)))] if self._stand_ins else []
        for seen in (leaves, *relabelled):
            for rows, first_column in self._featurizer.raw_columns(seen):
                self.moments.add(rows, first_column)
        if at_once:
            self.publish()
            self._link.flush()

    def publish(self) -> None:
        """Give the policy the present statistics."""
        if self.moments is not None and (news := self.moments.news()):
            self._setters[0](news[0])
            self._setters[1](news[1])

    def shaped(self, reward: Array) -> Array:
        """The env's rewards as buffers store them."""
        limit = self._reward_clip or np.inf
        return np.minimum(np.maximum(reward, -limit), limit) * self.reward_scale

    def scaled(self, batch: Any) -> Any:
        """With its rewards as they are learned from."""
        return batch if self.return_scale is None else batch._replace(reward=self.return_scale.rewards(batch.reward))

    def review(self, metrics: dict[str, float], in_returns: Collection[str]) -> None:
        """Undo the automatic scaling of the metrics that are measured `in_returns`."""
        if self.return_scale is not None:  # It lets the worst of early play pass the support's edge, on purpose.
            factor = self.return_scale.factor
            for name in in_returns:
                if name in metrics:
                    metrics[name] /= factor
        elif "edge_mass" in metrics:
            self._watch.see(metrics["edge_mass"])
