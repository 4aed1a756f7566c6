"""Deterministic actor-critics: DDPG (Lillicrap et al., 2016), TD3 (Fujimoto et al., 2018) and D4PG (Barth-Maron
et al., 2018)."""

from typing import Annotated, Unpack

import torch
from torch import Tensor

from rltrain.agents.actor_critic import ActorCritic, ActorCriticArguments
from rltrain.agents.parts.actor import Actor
from rltrain.agents.parts.imitation import Pupil
from rltrain.marks import RewardUnits
from rltrain.marks.ranges import Fraction, NonNegative, Positive, PositiveInt
from rltrain.networks import Net, losses
from rltrain.networks.features import Features
from rltrain.optimizers import Target
from rltrain.schedules import Schedule, as_schedule
from rltrain.types import Array, Clock, Observation, Sample, Sequences, Update


class DeterministicPolicy(Actor):
    def act_with(self, net: Net, obs: Observation[Tensor], noise: Tensor | None) -> tuple[Tensor, Tensor | None]:
        features, memory = self.read(obs)
        action = net(features).tanh()
        return action if noise is None else (action + noise).clamp(-1, 1), memory

    def disagreement(self, outputs: Tensor, mask: Tensor | None, action: Tensor, unit: float) -> Tensor:
        return losses.amount_error(outputs.tanh(), None, action)


class DDPG(ActorCritic):
    policy: DeterministicPolicy

    def __init__(
        self,
        *,
        actor_period: PositiveInt,
        target_noise: NonNegative,
        target_noise_clip: Positive,
        noise: NonNegative | Schedule,
        epsilon: Fraction | Schedule,
        saturation_penalty: Annotated[NonNegative, RewardUnits],
        learner: bool = True,
        **common: Unpack[ActorCriticArguments],
    ) -> None:
        super().__init__(learner=learner, **common)
        self.cycle = self.actor_period = actor_period
        self.target_noise = target_noise
        self.target_noise_clip = target_noise_clip
        self.noise = as_schedule(noise, "agent.noise")
        self.epsilon = as_schedule(epsilon, "agent.epsilon", at_most=1)
        self.saturation_penalty = saturation_penalty

        net = self.make_actor(self.dimensions)
        self.adopt(DeterministicPolicy(self.make_featurizer(), net, self.trunk))
        if learner:
            self.actor_optimizer = self.make_optimizer(net, self.actor_clip_norm)
            self.actor_target = Target(self.actor_optimizer)
        self.keep_average(learner)

    def act(self, obs: Observation[Array], clock: Clock) -> tuple[Array, Array | None]:
        warming_up = clock.steps < clock.warmup_steps
        if warming_up and obs.memory is None:
            return self.exploration.random(obs), None
        noisy, *memory = self.explore(obs, self.policy_noise(len(obs.leaves[0]), clock))
        epsilon = 1.0 if warming_up else self.exploration.scale * self.epsilon(clock)
        return self.exploration.mix(obs, noisy, epsilon), memory[0] if memory else None

    def improve(self, batch: Sample[Array], clock: Clock) -> Update:
        """The actor and both targets move once in `actor_period` updates."""
        actors_turn = clock.updates % self.actor_period == 0
        return self.improve_critics(batch, clock, self.tau if actors_turn else 0.0, and_actor=actors_turn)

    def actor_inputs(self, count: int, clock: Clock) -> tuple[float, float]:
        return self.actor_lr * self.lr_factor(clock), self.tau

    def policy_noise(self, count: int, clock: Clock) -> Array:
        return self.exploration.scale * self.noise(clock) * self.normal(count, self.dimensions)

    def next_action(self, features: Features, mask: Tensor | None, noise: Tensor) -> tuple[Tensor, float]:
        smoothing = (self.target_noise * noise).clamp(-self.target_noise_clip, self.target_noise_clip)
        return (self.actor_target(features).tanh() + smoothing).clamp(-1, 1), 0.0

    def actor_step(self, states: Observation[Tensor] | Sequences[Tensor], lr: Tensor, rate: Tensor) -> tuple[Tensor]:
        features, _ = self.actor_states(states)
        unsquashed = self.policy.net(features)
        loss = -self.head.value(self.critics[0](features, extra=unsquashed.tanh())).mean()
        if self.saturation_penalty:  # Far out on the tanh no gradient arrives, so a wrong action would stay for good.
            loss = loss + self.saturation_penalty * unsquashed.square().mean()
        norm = self.actor_optimizer.minimize(loss, lr)
        self.actor_target.follow(rate)
        return (torch.stack([loss, norm]),)

    @property
    def pupil(self) -> Pupil:
        return super().pupil._replace(
            after_cloning_step=lambda lr: self.actor_target.follow(torch.full_like(lr, self.tau))
        )

    def scheduled(self, clock: Clock) -> dict[str, float]:
        return super().scheduled(clock) | {"noise": self.noise(clock), "epsilon": self.epsilon(clock)}
