"""Magnetic mirror descent (Sokota et al., 2023) in closed form, with a learned value for each action as in KLENT.

Each rollout moves the policy a bounded step toward the softmax of its values. Two magnets keep self-play from going
round in circles: the uniform policy, through the entropy, and the policy's own moving average. The second follows the
policy, so it damps the circles without moving the equilibrium.
"""

from typing import Annotated, Unpack

import numpy as np
import torch
from torch import Tensor

from rltrain.agents.base import AgentArguments
from rltrain.agents.on_policy import Minibatch, OnPolicy, explained_variance
from rltrain.agents.parts.averaged_policy import average_step
from rltrain.agents.parts.mirror_policy import MirrorPolicy
from rltrain.agents.parts.q_policy import select
from rltrain.kernels import Kernel
from rltrain.marks import Inherited
from rltrain.marks.ranges import Fraction, NonNegative, Positive, PositiveFraction, PositiveInt
from rltrain.networks.losses import ILLEGAL
from rltrain.optimizers import Target
from rltrain.schedules import Schedule, as_schedule
from rltrain.spaces.actions import Actions
from rltrain.types import Array, Clock, Observation, Step, Update

METRICS = ("loss", "actor_loss", "critic_loss", "q_mean", "entropy", "gradient_norm")
RARE = 0.025  # It is added to an action's probability before anything is divided by that.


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
        entropy_coef: NonNegative | Schedule,
        inertia: Annotated[Positive, Inherited],
        pull: Fraction,
        average_rate: PositiveFraction,
        residual_coef: Fraction,
        value_coef: NonNegative,
        epsilon: Fraction | Schedule,
        sequence_length: PositiveInt,
        learner: bool = True,
        **common: Unpack[AgentArguments],
    ) -> None:
        super().__init__(**common)
        self.plan_epochs(epochs, q_lambda, sequence_length)
        self.entropy_coef = as_schedule(entropy_coef, "agent.entropy_coef")
        self.epsilon = as_schedule(epsilon, "agent.epsilon", at_most=1)
        self.pull = pull
        self.average_rate = average_rate
        self.residual_coef = residual_coef
        self.value_coef = value_coef
        options = self.spaces.actions.sizes[0]
        self.adopt(MirrorPolicy(self.make_featurizer(), self.network, options, self.entropy_coef.start, inertia))
        if learner:
            self.optimizer = self.make_optimizer(self.policy.net)
            self.learn = Kernel(self, self.gradient_step)
            self.assess = Kernel(self, self.aim_and_value)
        self.policy.average = Target(self.optimizer if learner else self.policy.net)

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
        self.policy.entropy_coef.fill_(self.entropy_coef(clock))
        self.policy.move_average(torch.tensor(average_step(self.average_rate, clock), device=self.device))
        metrics = dict(zip(METRICS, np.mean(results, axis=0).tolist(), strict=True))
        errors = np.abs(rows.advantage[rows.share > 0])
        metrics |= {"explained_variance": explained_variance(rows), "td_error": float(errors.mean())}
        return Update(metrics | {"gradient_steps": len(results)}, errors)

    def gradient_step(self, batch: Minibatch[Tensor], lr: Tensor) -> tuple[Tensor]:
        def mean(values: Tensor) -> Tensor:
            return (values * batch.share).sum()

        def taken(per_action: Tensor) -> Tensor:
            return select(per_action[:, :, None], batch.action)[:, 0]

        policy, obs, aim = self.policy, batch.obs, batch.of_action
        features = policy.featurizer(obs.leaves)
        if obs.memory is None:
            outputs = policy.net(features)
        else:
            outputs = policy.net.unroll(features, obs.memory, batch.first.view(self.unrolled_steps, -1))
        prior, values = policy.heads(outputs)
        log_prior = (prior if obs.mask is None else torch.where(obs.mask, prior, ILLEGAL)).log_softmax(-1)
        q, chance = taken(values), taken(aim)
        cross_entropy = -(aim * log_prior).sum(-1)
        # The aim rests on learned values. A policy gradient on what those have missed takes their bias out of the step.
        residual = (batch.target - q.detach()) * chance / (chance + RARE)
        step = self.residual_coef * (1 - self.pull) / policy.inertia
        actor_loss = mean(cross_entropy - step * residual * (taken(log_prior) + cross_entropy))
        weight = (chance + RARE).rsqrt()  # Or the values of rare actions would drift, and they would stay rare.
        critic_loss = mean(weight * (q - batch.target).square()) / (mean(weight) + 1e-8)
        loss = actor_loss + self.value_coef * critic_loss
        norm = self.optimizer.minimize(loss, lr)
        entropy = -mean((log_prior.exp() * log_prior).sum(-1))
        return (torch.stack([loss, actor_loss, critic_loss, mean(q), entropy, norm]),)

    @torch.no_grad()
    def aim_and_value(self, obs: Observation[Tensor], action: Tensor) -> tuple[Tensor, Tensor]:
        """The probabilities that the prior is to learn, and the value of following the present policy."""
        policy = self.policy
        logits, q, _ = policy.read(policy.net, obs)
        value = (policy.distribution.probabilities(logits, obs.mask) * q).sum(-1)
        if self.pull:
            logits = (1 - self.pull) * logits + self.pull * policy.read(policy.played, obs)[0]
        return policy.distribution.probabilities(logits, obs.mask), value

    def scheduled(self, clock: Clock) -> dict[str, float]:
        return super().scheduled(clock) | {"entropy_coef": self.entropy_coef(clock)}

    def values(self, obs: Observation[Tensor]) -> Tensor:
        return self.policy.read(self.policy.played, obs)[1]

    def _learn_from(self, minibatches: Minibatch[Array], clock: Clock) -> list[list[float]]:
        (metrics,) = self.learn.each(minibatches, self.lr * self.lr_factor(clock))
        return metrics.tolist()
