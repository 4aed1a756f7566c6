"""Implicit Q-learning (Kostrikov, Nair and Levine, 2022): clone the logged actions that turned out best."""

import math
from typing import Annotated, Unpack

import torch
from annotated_types import Gt, Lt
from torch import Tensor

from rltrain.agents.base import AgentArguments
from rltrain.agents.bc import BC
from rltrain.agents.parts.critics import ActionCode, Critics
from rltrain.agents.parts.imitation import cloning_losses
from rltrain.errors import UsageError
from rltrain.kernels import to_tensor
from rltrain.marks import RewardUnits
from rltrain.marks.ranges import NonNegative, Positive, PositiveFraction, PositiveInt
from rltrain.networks import Net, losses
from rltrain.optimizers import Target
from rltrain.types import Array, Batch, Observation, Sample


class IQL(BC):
    metrics = ("actor_loss", "critic_loss", "value_loss", "q_mean", "td_error", "weight_mean")
    value_metrics = ("q_mean", "td_error")

    def __init__(
        self,
        *,
        expectile: Annotated[float, Gt(0), Lt(1)],
        inverse_temperature: Annotated[NonNegative, RewardUnits],
        max_weight: Positive,
        n_step: PositiveInt,
        tau: PositiveFraction,
        learner: bool = True,
        **common: Unpack[AgentArguments],
    ) -> None:
        if common["network"].memory:
            raise UsageError("agent=iql takes no network.memory. Use env.frame_stack, or agent=bc.")
        super().__init__(sequence_length=1, burn_in=0, learner=learner, **common)
        self.sampling = self.sampling._replace(n_step=n_step)
        self.expectile = expectile
        self.inverse_temperature = inverse_temperature
        self.max_weight = max_weight
        self.tau = tau
        if learner:
            shapes = self.policy.featurizer.shapes
            self.code = ActionCode(self.spaces.actions).to(self.device)
            self.critics = Critics(Net(self.network, shapes, [(1, 1.0)], extra_inputs=self.code.size) for _ in range(2))
            self.critic_optimizer = self.make_optimizer(self.critics)
            self.critic_target = Target(self.critic_optimizer)
            self.state_value = Net(self.network, shapes, [(1, 1.0)])
            self.value_optimizer = self.make_optimizer(self.state_value)

    def gradient_step(self, batch: Sample[Tensor], lr: Tensor) -> tuple[Tensor, ...]:
        advantage = self._advantage(batch)
        value_loss = losses.expectile(advantage, self.expectile).mean()  # Equation 5.
        self.value_optimizer.minimize(value_loss, lr)

        assert isinstance(batch, Batch)
        with torch.no_grad():
            next_value = self.state_value(self.policy.featurizer(batch.next_obs.leaves))[:, 0]
        q = self.critics(self.policy.featurizer(batch.obs.leaves), self.code(batch.action))[:, :, 0]
        error = batch.reward + batch.discount * next_value - q
        critic_loss = error.square().sum(0).mean()  # Equation 6.
        self.critic_optimizer.minimize(critic_loss, lr)
        self.critic_target.follow(torch.full_like(lr, self.tau))

        weight = self._weight(advantage.detach())
        actor_loss = (weight * cloning_losses(self.policy, batch, 0)).mean()  # Equation 7.
        self.optimizer.minimize(actor_loss, lr)
        errors = error.abs().mean(0)
        return torch.stack([actor_loss, critic_loss, value_loss, q.mean(), errors.mean(), weight.mean()]), errors

    def weighted_losses(self, batch: Sample[Tensor]) -> tuple[Tensor, Tensor]:
        return cloning_losses(self.policy, batch, 0), self._weight(self._advantage(batch))

    def values(self, obs: Observation[Tensor]) -> Tensor:
        features = self.policy.featurizer(obs.leaves)
        if not self.spaces.actions.is_one_choice:
            return self.state_value(features)[:, 0]
        greedy, _ = self.policy(obs, None)
        options = [self.code(torch.full_like(greedy, option)) for option in range(self.spaces.actions.sizes[0])]
        return torch.cat([self.critics(features, option).amin(0) for option in options], 1)

    def predicted_returns(self, batch: Batch[Array]) -> Tensor:
        features = self.policy.featurizer(self.policy.tensors(batch.obs).leaves)
        return self.critics(features, self.code(to_tensor(batch.action, self.device)))[0]

    def _advantage(self, batch: Sample[Tensor]) -> Tensor:
        """Q_target(s, a) - V(s). Its gradient reaches only V."""
        features = self.policy.featurizer(batch.obs.leaves)
        with torch.no_grad():
            q = self.critic_target(features, self.code(batch.action)).amin(0)
        return (q - self.state_value(features))[:, 0]

    def _weight(self, advantage: Tensor) -> Tensor:
        return (self.inverse_temperature * advantage).clamp(max=math.log(self.max_weight)).exp()
