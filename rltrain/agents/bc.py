"""Behaviour cloning (Pomerleau, 1988): supervised learning of the actions in logged episodes."""

from typing import Unpack

import torch
from torch import Tensor

from rltrain.agents.base import Agent, AgentArguments
from rltrain.agents.parts.imitation import Pupil, cloning_losses
from rltrain.agents.parts.stochastic_policy import StochasticPolicy, distribution_for
from rltrain.kernels import Kernel
from rltrain.marks.ranges import Count, PositiveInt
from rltrain.spaces.actions import Actions
from rltrain.types import Array, Clock, Observation, Sample, Update

INITIAL_STD = 0.5


class BC(Agent):
    needs = "any actions"
    offline = True
    metrics: tuple[str, ...] = ("loss", "gradient_norm")
    policy: StochasticPolicy

    def __init__(
        self, *, sequence_length: PositiveInt, burn_in: Count, learner: bool = True, **common: Unpack[AgentArguments]
    ) -> None:
        super().__init__(**common)
        if self.network.memory:
            sequences = max(self.sampling.batch_size // sequence_length, 1)
            self.sampling = self.sampling._replace(
                batch_size=sequences, sequence_length=sequence_length, burn_in=burn_in
            )
            self.unrolled_steps = burn_in + sequence_length + 1
        distribution = distribution_for(self.spaces.actions, INITIAL_STD)
        self.adopt(StochasticPolicy(self.make_featurizer(), self.network, distribution, shared=False, critic=False))
        if learner:
            self.optimizer = self.make_optimizer(self.policy)
            self.learn = Kernel(self, self.gradient_step)

    @staticmethod
    def fits(actions: Actions) -> bool:
        return True

    @property
    def pupil(self) -> Pupil:
        return Pupil(self.sampling, self.optimizer, weighted_losses=self.weighted_losses)

    def policy_noise(self, count: int, clock: Clock) -> Array | tuple[Array, Array]:
        return self.policy.distribution.noise(self.rng, count)

    def improve(self, batch: Sample[Array], clock: Clock) -> Update:
        return self.submit(self.learn, self.metrics, batch, self.lr * self.lr_factor(clock))

    def call_kernels(self, obs: Observation[Array], batch: Sample[Array]) -> None:
        self.improve(batch, Clock())

    def gradient_step(self, batch: Sample[Tensor], lr: Tensor) -> tuple[Tensor, ...]:
        loss = cloning_losses(self.policy, batch, self.sampling.burn_in).mean()
        return (torch.stack([loss, self.optimizer.minimize(loss, lr)]),)

    def weighted_losses(self, batch: Sample[Tensor]) -> tuple[Tensor, Tensor]:
        losses = cloning_losses(self.policy, batch, self.sampling.burn_in)
        return losses, torch.ones_like(losses)
