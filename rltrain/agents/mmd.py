"""Magnetic mirror descent (Sokota et al., 2023) in closed form, with a learned value for each action as in KLENT.

Each rollout moves the policy a bounded step toward the softmax of its values. The pull toward the uniform policy keeps
self-play from going round in circles, and as it fades the policy nears an equilibrium.
"""

from typing import Annotated, Unpack

import numpy as np
import torch
from torch import Tensor

from rltrain.agents.base import AgentArguments
from rltrain.agents.on_policy import Minibatch, OnPolicy, explained_variance
from rltrain.agents.parts.mirror_policy import MirrorPolicy
from rltrain.agents.parts.q_policy import select
from rltrain.kernels import Kernel
from rltrain.marks import Inherited
from rltrain.marks.ranges import Fraction, NonNegative, Positive, PositiveInt
from rltrain.networks.losses import ILLEGAL
from rltrain.schedules import Schedule, as_schedule
from rltrain.spaces.actions import Actions
from rltrain.types import Array, Clock, Observation, Step, Update

METRICS = ("loss", "actor_loss", "critic_loss", "q_mean", "entropy", "gradient_norm")


class MMD(OnPolicy):
    needs = "Discrete actions"
    is_stochastic = True
    value_metrics = ("q_mean", "td_error")
    policy: MirrorPolicy

    def __init__(
        self,
        *,
        epochs: PositiveInt,
        q_lambda: Fraction,
        temperature: NonNegative | Schedule,
        inertia: Annotated[Positive, Inherited],
        value_coef: NonNegative,
        epsilon: Fraction | Schedule,
        sequence_length: PositiveInt,
        learner: bool = True,
        **common: Unpack[AgentArguments],
    ) -> None:
        super().__init__(**common)
        self.plan_epochs(epochs, q_lambda, sequence_length)
        self.temperature = as_schedule(temperature, "agent.temperature")
        self.epsilon = as_schedule(epsilon, "agent.epsilon", at_most=1)
        self.value_coef = value_coef
        options = self.spaces.actions.sizes[0]
        self.adopt(MirrorPolicy(self.make_featurizer(), self.network, options, self.temperature.start, inertia))
        if learner:
            self.optimizer = self.make_optimizer(self.policy.net)
            self.learn = Kernel(self, self.gradient_step)
            self.assess = Kernel(self, self.chances_and_value)

    @staticmethod
    def fits(actions: Actions) -> bool:
        return actions.is_one_choice

    def act(self, obs: Observation[Array], clock: Clock) -> tuple[Array, Array | None]:
        action, *memory = self.explore(obs, self.policy_noise(len(obs.leaves[0]), clock))
        return self.spaces.actions.mix(action, self.epsilon(clock), self.rng, obs.mask), memory[0] if memory else None

    def policy_noise(self, count: int, clock: Clock) -> Array:
        return self.policy.distribution.noise(self.rng, count)

    def improve(self, rollout: Step, clock: Clock) -> Update:
        rows = self._rows(rollout)
        results = [row for minibatches in self._epochs(rollout, rows) for row in self._learn_from(minibatches, clock)]
        self.policy.temperature.fill_(self.temperature(clock))
        metrics = dict(zip(METRICS, np.mean(results, axis=0).tolist(), strict=True))
        errors = np.abs(rows.advantage[rows.share > 0])
        metrics |= {"explained_variance": explained_variance(rows), "td_error": float(errors.mean())}
        return Update(metrics | {"gradient_steps": len(results)}, errors)

    def gradient_step(self, batch: Minibatch[Tensor], lr: Tensor) -> tuple[Tensor]:
        def mean(values: Tensor) -> Tensor:
            return (values * batch.share).sum()

        policy, obs = self.policy, batch.obs
        features = policy.featurizer(obs.leaves)
        if obs.memory is None:
            outputs = policy.net(features)
        else:
            outputs = policy.net.unroll(features, obs.memory, batch.first.view(self.unrolled_steps, -1))
        prior, values = policy.heads(outputs)
        log_prior = (prior if obs.mask is None else torch.where(obs.mask, prior, ILLEGAL)).log_softmax(-1)
        q = select(values[:, :, None], batch.action)[:, 0]
        actor_loss = -mean((batch.of_action * log_prior).sum(-1))  # The prior follows the policy that played.
        critic_loss = mean((q - batch.target).square())  # The target is the λ-return.
        loss = actor_loss + self.value_coef * critic_loss
        norm = self.optimizer.minimize(loss, lr)
        entropy = -mean((log_prior.exp() * log_prior).sum(-1))
        return (torch.stack([loss, actor_loss, critic_loss, mean(q), entropy, norm]),)

    @torch.no_grad()
    def chances_and_value(self, obs: Observation[Tensor], action: Tensor) -> tuple[Tensor, Tensor]:
        """The policy's probability of each action, and the value of following it."""
        logits, q, _ = self.policy.read(obs)
        chances = self.policy.distribution.probabilities(logits, obs.mask)
        return chances, (chances * q).sum(-1)

    def scheduled(self, clock: Clock) -> dict[str, float]:
        return super().scheduled(clock) | {"temperature": self.temperature(clock)}

    def values(self, obs: Observation[Tensor]) -> Tensor:
        return self.policy.read(obs)[1]

    def _learn_from(self, minibatches: Minibatch[Array], clock: Clock) -> list[list[float]]:
        (metrics,) = self.learn.each(minibatches, self.lr * self.lr_factor(clock))
        return metrics.tolist()
