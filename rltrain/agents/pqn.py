"""Parallelised Q-network (Gallici et al., 2025): Q(λ) on rollouts from many envs, with no replay or target network."""

from typing import Unpack

import numpy as np
import torch
from torch import Tensor

from rltrain.agents.base import AgentArguments
from rltrain.agents.on_policy import Minibatch, OnPolicy, explained_variance
from rltrain.agents.parts.exploration import Exploration
from rltrain.agents.parts.q_policy import QPolicy, select
from rltrain.kernels import Kernel
from rltrain.marks.ranges import Fraction, PositiveInt
from rltrain.networks import Net, ScalarHead
from rltrain.networks.picking import Picks
from rltrain.schedules import Schedule, as_schedule
from rltrain.spaces.actions import Actions
from rltrain.types import Array, Clock, Observation, Step, Update

METRICS = ("loss", "q_mean", "td_error", "gradient_norm")


class PQN(OnPolicy):
    """Peng's Q(λ) target is the λ-return of the state value max Q(s, a), so the advantages of GAE compute it."""

    needs = "Discrete actions"
    takes_picks = True
    value_metrics = ("q_mean", "td_error")
    policy: QPolicy

    def __init__(
        self,
        *,
        epochs: PositiveInt,
        q_lambda: Fraction,
        epsilon: Fraction | Schedule,
        sequence_length: PositiveInt,
        learner: bool = True,
        **common: Unpack[AgentArguments],
    ) -> None:
        super().__init__(**common)
        self.plan_epochs(epochs, q_lambda, sequence_length)
        self.epsilon = as_schedule(epsilon, "agent.epsilon", at_most=1)
        self.exploration = Exploration(self.spaces.actions, self.rng, scale=1.0, longest_hold=1)
        featurizer = self.make_featurizer()
        net = Net(self.network, featurizer.shapes, [(self.spaces.actions.sizes[0], 1.0)], picks=Picks())
        self.adopt(QPolicy(featurizer, net, ScalarHead(loss="mse", huber_delta=1.0), dueling=False))
        if learner:
            self.optimizer = self.make_optimizer(net)
            self.learn = Kernel(self, self.gradient_step)
            self.assess = Kernel(self, self.taken_and_highest)

    @staticmethod
    def fits(actions: Actions) -> bool:
        return actions.is_one_choice

    def act(self, obs: Observation[Array], clock: Clock) -> tuple[Array, Array | None]:
        greedy, *memory = self.explore(obs, None)
        return self.exploration.mix(obs, greedy, self.epsilon(clock)), memory[0] if memory else None

    def improve(self, rollout: Step, clock: Clock) -> Update:
        rows = self._rows(rollout)
        results = [row for minibatches in self._epochs(rollout, rows) for row in self._learn_from(minibatches, clock)]
        metrics = dict(zip(METRICS, np.mean(results, axis=0).tolist(), strict=True))
        metrics |= {"explained_variance": explained_variance(rows), "gradient_steps": len(results)}
        return Update(metrics, np.abs(rows.target - rows.of_action)[rows.share > 0])

    def gradient_step(self, batch: Minibatch[Tensor], lr: Tensor) -> tuple[Tensor]:
        net = self.policy.net
        features = self.policy.featurizer(batch.obs.leaves)
        if batch.obs.memory is None:
            values = net(features)
        else:
            values = net.unroll(features, batch.obs.memory, batch.first.view(self.unrolled_steps, -1))
        q = select(values[:, :, None], batch.action)[:, 0]
        error = batch.target - q
        loss = 0.5 * (batch.share * error.square()).sum()
        norm = self.optimizer.minimize(loss, lr)
        return (torch.stack([loss, (batch.share * q).sum(), (batch.share * error.abs()).sum(), norm]),)

    @torch.no_grad()
    def taken_and_highest(self, obs: Observation[Tensor], action: Tensor) -> tuple[Tensor, Tensor]:
        """The value of each row's action, and that of its best legal one."""
        values = self.policy.values(obs)[:, :, None]
        return select(values, action)[:, 0], select(values, self.policy.best(values, obs.mask))[:, 0]

    def scheduled(self, clock: Clock) -> dict[str, float]:
        return super().scheduled(clock) | {"epsilon": self.epsilon(clock)}

    def values(self, obs: Observation[Tensor]) -> Tensor:
        return self.policy.values(obs)

    def _learn_from(self, minibatches: Minibatch[Array], clock: Clock) -> list[list[float]]:
        (metrics,) = self.learn.each(minibatches, self.lr * self.lr_factor(clock))
        return metrics.tolist()
