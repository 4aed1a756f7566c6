"""Proximal policy optimization with the clipped objective (Schulman et al., 2017)."""

from typing import Annotated, Any, Literal, Unpack

import numpy as np
import torch
from torch import Tensor

from rltrain.agents.base import AgentArguments
from rltrain.agents.on_policy import Minibatch, OnPolicy, explained_variance
from rltrain.agents.parts.stochastic_policy import StochasticPolicy, distribution_for
from rltrain.errors import UsageError
from rltrain.kernels import Kernel
from rltrain.marks import Fixed, Inherited, RewardUnits, Shapes, StepSize
from rltrain.marks.ranges import Fraction, NonNegative, Positive, PositiveInt
from rltrain.networks import losses
from rltrain.schedules import Schedule, as_schedule
from rltrain.spaces.actions import Actions
from rltrain.types import Array, Clock, Observation, Step, Update

METRICS = ("loss", "actor_loss", "critic_loss", "entropy", "kl", "clip_fraction", "gradient_norm")


class PPO(OnPolicy):
    needs = "any actions"
    takes_picks = True
    is_stochastic = True
    value_metrics = ("value_mean", "td_error")
    policy: StochasticPolicy

    def __init__(
        self,
        *,
        epochs: PositiveInt,
        gae_lambda: Fraction,
        advantages: Literal["once", "each_epoch"],
        normalize_advantages: bool,
        clip_range: Annotated[Positive | Schedule, StepSize],
        value_clip: Annotated[Positive | None, RewardUnits],
        value_coef: NonNegative,
        entropy_coef: NonNegative,
        target_kl: Positive | None,
        shared_torso: Annotated[bool, Shapes],
        initial_std: Annotated[Positive, Fixed],
        ordered_choices: Annotated[bool, Shapes],
        normalize_rewards: Annotated[bool, Inherited, RewardUnits],
        sequence_length: PositiveInt,
        learner: bool = True,
        **common: Unpack[AgentArguments],
    ) -> None:
        common["scale_rewards"] |= normalize_rewards  # Two names for one thing.
        super().__init__(**common)
        self.plan_epochs(epochs, gae_lambda, sequence_length)
        self.target_kl = target_kl
        self.refresh_advantages = advantages == "each_epoch"
        self.normalize_advantages = normalize_advantages
        self.clip_range = as_schedule(clip_range, "agent.clip_range")
        self.value_clip = value_clip
        self.value_coef = value_coef
        self.entropy_coef = entropy_coef
        actions = self.spaces.actions
        if self.eval_epsilon and not actions.bounded:
            raise UsageError("agent.eval_epsilon needs bounded actions to draw from. Set it to 0.")
        pick = self.spaces.picked[1] if self.spaces.picked else None
        distribution = distribution_for(actions, initial_std, ordered_choices, pick)
        self.adopt(StochasticPolicy(self.make_featurizer(), self.network, distribution, shared_torso, critic=learner))
        if learner:
            self.optimizer = self.make_optimizer(self.policy)
            self.learn = Kernel(self, self.gradient_step)
            self.assess = Kernel(self, self.log_prob_and_value)

    @staticmethod
    def fits(actions: Actions) -> bool:
        return True

    def act(self, obs: Observation[Array], clock: Clock) -> tuple[Array, Array | None]:
        action, *memory = self.explore(obs, self.policy_noise(len(obs.leaves[0]), clock))
        return action, memory[0] if memory else None

    def policy_noise(self, count: int, clock: Clock) -> Array | tuple[Array, Array]:
        return self.policy.distribution.noise(self.rng, count)

    def noise_for(self, obs: Observation[Array], clock: Clock) -> Any:
        if self.spaces.picked is None:
            return super().noise_for(obs, clock)
        return distribution_for(self.spaces.sized_as(obs).actions, 1.0).noise(self.rng, len(obs.leaves[0]))

    def improve(self, rollout: Step, clock: Clock) -> Update:
        """`rollout` is [time, env]. The policy has not changed since it acted, so the old outputs are computed here."""
        rows = self._rows(rollout)
        real = rows.share > 0
        results = []
        for minibatches in self._epochs(rollout, rows, at_once=0 if self.target_kl is None else 1):
            results += self._learn_from(minibatches, clock)
            if self.target_kl is not None and results[-1][METRICS.index("kl")] > self.target_kl:
                break
        metrics = dict(zip(METRICS, np.mean(results, axis=0).tolist(), strict=True))
        metrics |= {"explained_variance": explained_variance(rows), "value_mean": float(rows.value[real].mean())}
        return Update(metrics | {"gradient_steps": len(results)}, np.abs(rows.advantage[real]))

    def gradient_step(self, batch: Minibatch[Tensor], lr: Tensor, clip: Tensor, entropy_coef: Tensor) -> tuple[Tensor]:
        def mean(values: Tensor) -> Tensor:
            return (values * batch.share).sum()

        outputs, value, _ = self.policy.both(batch.obs, batch.first.view(self.unrolled_steps, -1))
        log_prob, entropy = self.policy.distribution.log_prob_and_entropy(outputs, batch.obs.mask, batch.action)
        advantage = batch.advantage
        if self.normalize_advantages:  # The population's standard deviation, so that one sample gives 0, not NaN.
            advantage = advantage - mean(advantage)
            advantage = advantage / (mean(advantage.square()).sqrt() + 1e-8)
        log_ratio = torch.where(batch.share > 0, log_prob - batch.of_action, 0.0)
        ratio = log_ratio.exp()
        actor_loss = mean(losses.clipped_surrogate(ratio, advantage, clip))
        critic_loss = mean(losses.clipped_value_error(value, batch.value, batch.target, self.value_clip))
        loss = actor_loss + self.value_coef * critic_loss - entropy_coef * mean(entropy)  # Equation 9.
        norm = self.optimizer.minimize(loss, lr)
        kl = mean(ratio - 1 - log_ratio)
        clipped = mean((ratio - 1).abs() > clip)
        return (torch.stack([loss, actor_loss, critic_loss, mean(entropy), kl, clipped, norm]),)

    @torch.no_grad()
    def log_prob_and_value(self, obs: Observation[Tensor], action: Tensor) -> tuple[Tensor, Tensor]:
        """Of each row, from its stored recurrent state."""
        outputs, value, _ = self.policy.both(obs)
        return self.policy.distribution.log_prob_and_entropy(outputs, obs.mask, action)[0], value

    def scheduled(self, clock: Clock) -> dict[str, float]:
        return super().scheduled(clock) | {"clip_range": self.clip_range(clock)}

    def values(self, obs: Observation[Tensor]) -> Tensor:
        return self.policy.both(obs)[1]

    def _learn_from(self, minibatches: Minibatch[Array], clock: Clock) -> list[list[float]]:
        lr = self.lr * self.lr_factor(clock)
        (metrics,) = self.learn.each(minibatches, lr, self.clip_range(clock), self.entropy_coef)
        return metrics.tolist()
