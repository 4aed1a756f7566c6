"""Planning on a model that is made by counting (certainty equivalence), for a small number of states and actions."""

from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor, nn

from rltrain.agents.base import Agent, Role
from rltrain.agents.parts.counted_model import CountedModel
from rltrain.agents.policy import Policy
from rltrain.errors import UsageError
from rltrain.marks import Fixed
from rltrain.marks.ranges import Fraction, NonNegative
from rltrain.networks import NetworkSettings
from rltrain.networks.features import Featurizer
from rltrain.schedules import Schedule, as_schedule
from rltrain.spaces import Actions, Spaces
from rltrain.types import Array, Clock, Observation, Step, Update

MOST_PAIRS = 200_000  # Of a state and an action.
WITHOUT_GRADIENTS: dict[str, Any] = {
    **{"lr": 1.0, "lr_schedule": "constant", "lr_end_fraction": 0.0, "batch_size": 1, "reward_scale": 1.0},
    **dict.fromkeys(["optimizer", "clip_norm", "clip_value", "reward_clip"]),
    **dict.fromkeys(["scale_rewards", "normalize_observations", "average_rare_losses"], False),
    **dict.fromkeys(["forgetting", "eval_epsilon"], 0.0),
}
JITTER = 0.3  # Of the optimism, so that the envs do not all try the same action until the next plan.


def fits_a_table(spaces: Spaces) -> bool:
    sizes = [leaf.sizes for leaf in spaces.leaves]
    is_one_category = len(sizes) == len(sizes[0]) == 1
    return is_one_category and spaces.actions.is_one_choice and sizes[0][0] * spaces.actions.sizes[0] <= MOST_PAIRS


class TablePolicy(Policy):
    def __init__(self, featurizer: Featurizer, spaces: Spaces) -> None:
        super().__init__(featurizer)
        self.start = spaces.leaves[0].starts[0]
        shape = spaces.leaves[0].sizes[0], spaces.actions.sizes[0]
        self.table = nn.Parameter(torch.zeros(shape, dtype=torch.float64), requires_grad=False)

    def values(self, obs: Observation[Tensor]) -> Tensor:
        return self.table.index_select(0, obs.leaves[0].reshape(-1).long() - self.start)

    def forward(self, obs: Observation[Tensor], noise: Tensor | None) -> tuple[Tensor, None]:
        values = self.values(obs)
        return (values if obs.mask is None else torch.where(obs.mask, values, -torch.inf)).argmax(-1, True), None


class Table(Agent):
    """It has no network and no gradient, so of the usual settings it takes only the discount."""

    needs = "Discrete actions"
    on_policy = True
    takes_limits = False
    policy: TablePolicy

    def __init__(
        self,
        *,
        spaces: Spaces,
        network: NetworkSettings,
        seed: np.random.SeedSequence,
        device: torch.device,
        role: Role,
        gamma: Annotated[Fraction, Fixed],
        optimism: NonNegative,
        curiosity: Fraction | Schedule,
    ) -> None:
        if not fits_a_table(spaces):
            raise UsageError(
                f"agent=table needs one Discrete observation, and at most {MOST_PAIRS:,} pairs of a state and an "
                "action. Use agent=auto or agent=dqn."
            )
        super().__init__(
            spaces=spaces,
            network=network,
            seed=seed,
            device=device,
            role=role,
            gamma=gamma,
            **WITHOUT_GRADIENTS,
        )
        self.optimism = optimism
        self.curiosity = as_schedule(curiosity, "agent.curiosity", at_most=1)
        self.adopt(TablePolicy(self.make_featurizer(), spaces))
        states, actions = self.policy.table.shape
        self.model = CountedModel(states, actions, gamma)

    @staticmethod
    def fits(actions: Actions) -> bool:
        return actions.is_one_choice

    def act(self, obs: Observation[Array], clock: Clock) -> tuple[Array, None]:
        """It heads for what it has tried least, or else takes the action that may well be the best."""
        values, doubt, novelty = self.model.outlook[:, self._states(obs)]
        jitter = 1 + JITTER * self.rng.standard_normal(values.shape)
        is_curious = self.rng.random((len(values), 1)) < self.curiosity(clock)
        scores = np.where(is_curious, novelty * (1 + jitter / 100), values + self.optimism * doubt * jitter)
        scores = scores if obs.mask is None else np.where(obs.mask, scores, -np.inf)
        return np.where(scores == scores.max(1, keepdims=True), jitter, -np.inf).argmax(1)[:, None], None

    def improve(self, rollout: Step, clock: Clock) -> Update:
        real = np.ones(rollout.reward.shape, bool) if rollout.idle is None else ~rollout.idle
        obs = rollout.obs.map(lambda part: part[real])
        following = np.where(rollout.terminated[real], -1, self._states(rollout.next_obs.map(lambda part: part[real])))
        states = self._states(obs)
        self.model.add(states, rollout.action[real][:, 0], rollout.reward[real], following, obs.mask)
        self.model.plan()
        values = self.model.outlook[0]
        self.policy.table.copy_(torch.from_numpy(values))
        return Update({"q_mean": float(values[states].max(1).mean())})

    def call_kernels(self, obs: Observation[Array], batch: Step) -> None:
        """It has none."""

    def scheduled(self, clock: Clock) -> dict[str, float]:
        return {"curiosity": self.curiosity(clock)}

    def values(self, obs: Observation[Tensor]) -> Tensor:
        return self.policy.values(obs)

    def _states(self, obs: Observation[Array]) -> Array:
        return obs.leaves[0].reshape(-1).astype(np.int64) - self.policy.start
