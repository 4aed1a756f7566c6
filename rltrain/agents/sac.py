"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018, "Algorithms and Applications")."""

import math
from typing import Annotated, Unpack

import torch
from torch import Tensor, nn

from rltrain.agents.actor_critic import ActorCritic, ActorCriticArguments
from rltrain.agents.policy import Policy
from rltrain.kernels import Kernel
from rltrain.marks import Fixed, Shapes
from rltrain.networks import Net
from rltrain.networks.distributions import SquashedGaussian
from rltrain.networks.features import Features, Featurizer
from rltrain.ranges import Finite, Positive, PositiveInt
from rltrain.types import Array, Batch, Clock, Observation, Update

METRICS = ("actor_loss", "actor_gradient_norm", "entropy", "temperature")


class SquashedPolicy(Policy):
    def __init__(self, featurizer: Featurizer, net: Net, distribution: SquashedGaussian) -> None:
        super().__init__(featurizer)
        self.net = net
        self.distribution = distribution

    def forward(self, obs: Observation[Tensor], noise: Tensor | None) -> tuple[Tensor, None]:
        features = self.featurizer(obs.leaves)
        return self.distribution.mode(self.net(features)) if noise is None else self.sample(features, noise)[0], None

    def sample(self, features: Features, noise: Tensor) -> tuple[Tensor, Tensor]:
        return self.distribution.sample(self.net(features), noise)


class Temperature(nn.Module):
    def __init__(self, initial: float) -> None:
        super().__init__()
        self.log = nn.Parameter(torch.tensor([math.log(initial)]))


class SAC(ActorCritic):
    policy: SquashedPolicy

    def __init__(
        self,
        *,
        state_dependent_std: Annotated[bool, Shapes],
        initial_std: Annotated[Positive, Shapes],
        min_std: Annotated[Positive, Shapes],
        max_std: Annotated[Positive, Shapes],
        temperature: Annotated[Positive, Fixed.when("learn_temperature")],
        learn_temperature: Annotated[bool, Fixed],
        target_entropy: Finite | None,
        temperature_lr: Positive | None,
        temperature_clip_norm: Positive | None,
        actor_updates: PositiveInt,
        critic_updates: PositiveInt,
        learner: bool = True,
        **common: Unpack[ActorCriticArguments],
    ) -> None:
        super().__init__(learner=learner, **common)
        self.actor_updates = actor_updates
        self.critic_updates = critic_updates
        self.target_entropy = -self.dimensions if target_entropy is None else target_entropy
        self.temperature_lr = temperature_lr or self.lr

        featurizer = self.make_featurizer()
        distribution = SquashedGaussian(
            self.dimensions, state_dependent=state_dependent_std, initial=initial_std, least=min_std, greatest=max_std
        )
        net = Net(self.network, featurizer.shapes, [(distribution.size, 0.01)], hidden=self.actor_hidden)
        self.adopt(SquashedPolicy(featurizer, net, distribution))
        if not learner:
            return
        self.actor_optimizer = self.make_optimizer(self.policy, self.actor_clip_norm)
        self.temperature = Temperature(temperature) if learn_temperature else None
        if self.temperature is None:
            self.fixed_alpha = nn.Buffer(torch.tensor(temperature, device=self.device), persistent=False)
        else:
            self.temperature_optimizer = self.make_optimizer(self.temperature, temperature_clip_norm)
        self.learn_actor = Kernel(self, self.actor_step)

    def act(self, obs: Observation[Array], clock: Clock) -> tuple[Array, None]:
        count = len(obs.leaves[0])
        if clock.steps < clock.warmup_steps:
            return self.spaces.actions.sample(self.rng, count), None
        return self.explore(obs, self.exploration_scale * self.normal(count, self.dimensions))[0], None

    def improve(self, batch: Batch[Array], clock: Clock) -> Update:
        """Of each cycle of updates, the first `critic_updates` train the critics and `actor_updates` the actor."""
        turn = clock.updates % max(self.actor_updates, self.critic_updates)
        update = self.improve_critics(batch, clock, self.tau) if turn < self.critic_updates else Update({})
        if turn < self.actor_updates:
            noise = self.normal(len(batch.action), self.dimensions)
            factor = self.lr_factor(clock)
            (values,) = self.learn_actor(batch.obs, noise, self.actor_lr * factor, self.temperature_lr * factor)
            update.metrics.update(zip(METRICS, values.tolist(), strict=True))
        return update

    def inherit(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """After a run with a fixed temperature, a learned one begins at its setting."""
        start = {} if self.temperature is None else self.temperature.state_dict(prefix="temperature.")
        return start | super().inherit(weights)

    def alpha(self) -> Tensor:
        return self.fixed_alpha if self.temperature is None else self.temperature.log.detach()[0].exp()

    def next_action(self, features: Features, noise: Tensor) -> tuple[Tensor, Tensor]:
        action, log_prob = self.policy.sample(features, noise)
        return action, -self.alpha() * log_prob  # Equation 3.

    def actor_step(self, obs: Observation[Tensor], noise: Tensor, lr: Tensor, temperature_lr: Tensor) -> tuple[Tensor]:
        features = self.policy.featurizer(obs.leaves)
        alpha = self.alpha()
        action, log_prob = self.policy.sample(features, noise)
        q = self.head.value(self.critics(features, action)).amin(0)
        loss = (alpha * log_prob - q).mean()  # Equation 9.
        norm = self.actor_optimizer.minimize(loss, lr)
        entropy = -log_prob.detach().mean()
        if self.temperature is not None:  # Equation 18, on log(alpha) so that the step does not shrink with alpha.
            excess = entropy - self.target_entropy
            self.temperature_optimizer.minimize((self.temperature.log * excess).sum(), temperature_lr)
        return (torch.stack([loss, norm, entropy, alpha]),)
