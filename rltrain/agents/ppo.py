"""Proximal policy optimization with the clipped objective (Schulman et al., 2017)."""

from collections.abc import Iterator
from typing import Annotated, Generic, Literal, NamedTuple, Unpack

import numpy as np
import torch
from torch import Tensor

from rltrain import losses
from rltrain.actions import Actions
from rltrain.agents.base import Agent, AgentArguments
from rltrain.agents.parts.moments import RewardNormalizer
from rltrain.agents.parts.stochastic_policy import StochasticPolicy
from rltrain.errors import UsageError
from rltrain.kernels import Kernel, to_array, to_tensor
from rltrain.marks import Fixed, Inherited, RewardUnits, Shapes, StepSize
from rltrain.networks.distributions import Choices, Gaussian, Product
from rltrain.ranges import Fraction, NonNegative, Positive, PositiveInt
from rltrain.returns import generalized_advantages
from rltrain.schedules import Schedule, as_schedule
from rltrain.types import Array, Clock, Observation, Step, T, Update

METRICS = ("loss", "actor_loss", "critic_loss", "entropy", "kl", "clip_fraction", "gradient_norm")
ROWS_PER_PASS = 2048  # Bounds the memory of the passes over a whole rollout.


class Minibatch(NamedTuple, Generic[T]):
    """Rows of a rollout. With memory they are [sequence length * sequences], in time order."""

    obs: Observation[T]
    action: T
    log_prob: T
    value: T
    advantage: T
    target: T
    first: T  # The row begins an episode.
    share: T  # 1 / the number of real rows, and 0 for the padding that keeps the last minibatch's shape.


class PPO(Agent):
    needs = "any actions"
    value_metrics = ("value_mean", "td_error")
    on_policy = True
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
        normalize_rewards: Annotated[bool, Inherited, RewardUnits],
        sequence_length: PositiveInt,
        learner: bool = True,
        **common: Unpack[AgentArguments],
    ) -> None:
        super().__init__(**common)
        self.epochs = epochs
        self.gae_lambda = gae_lambda
        self.target_kl = target_kl
        self.refresh_advantages = advantages == "each_epoch"
        self.normalize_advantages = normalize_advantages
        self.clip_range = as_schedule(clip_range, "agent.clip_range")
        self.value_clip = value_clip
        self.value_coef = value_coef
        self.entropy_coef = entropy_coef
        self.unrolled_steps = sequence_length if self.network.memory else 1
        if self.sampling.batch_size % self.unrolled_steps:
            raise UsageError(
                f"With memory, agent.batch_size ({self.sampling.batch_size}) must be a multiple of "
                f"agent.sequence_length ({sequence_length})."
            )
        actions = self.spaces.actions
        if self.eval_epsilon and not actions.bounded:
            raise UsageError("agent.eval_epsilon needs bounded actions to draw from. Set it to 0.")
        distribution = _distribution(actions, initial_std)
        self.adopt(StochasticPolicy(self.make_featurizer(), self.network, distribution, shared_torso, critic=learner))
        if learner:
            self.optimizer = self.make_optimizer(self.policy)
            self.reward_normalizer = RewardNormalizer(self.gamma) if normalize_rewards else None
            self.learn = Kernel(self, self.gradient_step)

    @staticmethod
    def fits(actions: Actions) -> bool:
        return True

    def act(self, obs: Observation[Array], clock: Clock) -> tuple[Array, Array | None]:
        action, *memory = self.explore(obs, self.policy_noise(len(obs.leaves[0]), clock))
        return action, memory[0] if memory else None

    def policy_noise(self, count: int, clock: Clock) -> Array | tuple[Array, Array]:
        return self.policy.distribution.noise(self.rng, count)

    def observe(self, step: Step, clock: Clock) -> Step:
        step = super().observe(step, clock)
        if self.reward_normalizer is None:
            return step
        return step._replace(reward=self.reward_normalizer(step.reward, step.ended))

    def improve(self, rollout: Step, clock: Clock) -> Update:
        """`rollout` is [time, env]. The policy has not changed since it acted, so the old outputs are computed here."""
        rows = self._rows(rollout)
        explained = 1 - rows.advantage.var() / (rows.target.var() + 1e-8)
        results = []
        for minibatch in self._epochs(rollout, rows):
            results.append(self._learn_from(minibatch, clock))
            if self.target_kl is not None and results[-1][METRICS.index("kl")] > self.target_kl:
                break
        metrics = dict(zip(METRICS, np.mean(results, axis=0).tolist(), strict=True))
        metrics |= {"explained_variance": float(explained), "value_mean": float(rows.value.mean())}
        return Update(metrics | {"gradient_steps": len(results)}, np.abs(rows.advantage))

    def gradient_step(self, batch: Minibatch[Tensor], lr: Tensor, clip: Tensor, entropy_coef: Tensor) -> tuple[Tensor]:
        def mean(values: Tensor) -> Tensor:
            return (values * batch.share).sum()

        outputs, value, _ = self.policy.both(batch.obs, batch.first.view(self.unrolled_steps, -1))
        log_prob, entropy = self.policy.distribution.log_prob_and_entropy(outputs, batch.obs.mask, batch.action)
        advantage = batch.advantage
        if self.normalize_advantages:  # The population's standard deviation, so that one sample gives 0, not NaN.
            advantage = advantage - mean(advantage)
            advantage = advantage / (mean(advantage.square()).sqrt() + 1e-8)
        log_ratio = torch.where(batch.share > 0, log_prob - batch.log_prob, 0.0)
        ratio = log_ratio.exp()
        actor_loss = mean(losses.clipped_surrogate(ratio, advantage, clip))
        critic_loss = mean(losses.clipped_value_error(value, batch.value, batch.target, self.value_clip))
        loss = actor_loss + self.value_coef * critic_loss - entropy_coef * mean(entropy)  # Equation 9.
        norm = self.optimizer.minimize(loss, lr)
        kl = mean(ratio - 1 - log_ratio)
        clipped = mean((ratio - 1).abs() > clip)
        return (torch.stack([loss, actor_loss, critic_loss, mean(entropy), kl, clipped, norm]),)

    def call_kernels(self, obs: Observation[Array], batch: Step) -> None:
        self.act(obs, Clock())
        self._learn_from(next(self._epochs(batch, self._rows(batch))), Clock())

    def scheduled(self, clock: Clock) -> dict[str, float]:
        return super().scheduled(clock) | {"clip_range": self.clip_range(clock)}

    def values(self, obs: Observation[Tensor]) -> Tensor:
        return self.policy.both(obs)[1]

    @property
    def value_unit(self) -> float:
        normalizer = self.reward_normalizer
        return super().value_unit * (1.0 if normalizer is None else normalizer.moments.std.item())

    def predicted_returns(self, batch: Step) -> Tensor:
        return torch.from_numpy(self._evaluate(batch.obs.map(_flatten), _flatten(batch.action))[1])

    def _learn_from(self, minibatch: Minibatch[Array], clock: Clock) -> list[float]:
        (metrics,) = self.learn(minibatch, self.lr * self.lr_factor(clock), self.clip_range(clock), self.entropy_coef)
        return metrics.tolist()

    def _rows(self, rollout: Step) -> Minibatch[Array]:
        """The whole rollout as one batch, with advantages under the present critic."""
        obs = rollout.obs.map(_flatten)
        action = _flatten(rollout.action)
        log_prob, value = self._evaluate(obs, action)
        values = value.reshape(rollout.reward.shape)
        next_values = np.roll(values, -1, axis=0)
        cut = rollout.ended.copy()
        cut[-1] = True  # Only here is the next observation not the next row's.
        next_values[cut] = self._evaluate(rollout.next_obs.map(lambda part: part[cut]), rollout.action[cut])[1]
        advantage = generalized_advantages(
            rollout.reward, values, next_values, rollout.terminated, rollout.ended, self.gamma, self.gae_lambda
        ).ravel()
        first = np.roll(cut, 1, axis=0).ravel()
        return Minibatch(obs, action, log_prob, value, advantage, value + advantage, first, np.ones_like(value))

    @torch.no_grad()
    def _evaluate(self, obs: Observation[Array], action: Array) -> tuple[Array, Array]:
        """Each row's log probability and value, from its stored recurrent state."""
        log_probs = []
        values = []
        for start in range(0, len(action), ROWS_PER_PASS):
            span = slice(start, start + ROWS_PER_PASS)
            part = obs.with_parts([to_tensor(array[span], self.device) for array in obs.parts()])
            outputs, value, _ = self.policy.both(part)
            taken = to_tensor(action[span], self.device)
            log_probs.append(to_array(self.policy.distribution.log_prob_and_entropy(outputs, part.mask, taken)[0]))
            values.append(to_array(value))
        return np.concatenate(log_probs), np.concatenate(values)

    def _epochs(self, rollout: Step, rows: Minibatch[Array]) -> Iterator[Minibatch[Array]]:
        for epoch in range(self.epochs):
            if epoch and self.refresh_advantages:
                fresh = self._rows(rollout)
                rows = rows._replace(advantage=fresh.advantage, target=fresh.target)
            indices = shuffled_minibatches(
                rollout.reward.shape, self.sampling.batch_size, self.unrolled_steps, self.rng
            )
            real = indices >= 0
            for index, share in zip(indices, real / real.sum(1, keepdims=True), strict=True):
                obs = rows.obs.with_parts([part.take(index, 0) for part in rows.obs.parts()])
                yield Minibatch(obs, *(column.take(index, 0) for column in rows[1:-1]), share)  # type: ignore[call-arg]


def _distribution(actions: Actions, initial_std: float) -> Choices | Gaussian | Product:
    if actions.sizes and actions.low:
        return Product(Choices(actions.sizes), Gaussian(len(actions.low), initial_std))
    return Choices(actions.sizes) if actions.sizes else Gaussian(len(actions.low), initial_std)


def shuffled_minibatches(shape: tuple[int, ...], batch_size: int, length: int, rng: np.random.Generator) -> Array:
    """[minibatches, rows]: each row of a [time, env] rollout once, in sequences of `length` steps. -1 pads."""
    steps, lanes = shape
    grid = np.pad(np.arange(steps * lanes).reshape(shape), ((0, -steps % length), (0, 0)), constant_values=-1)
    sequences = rng.permutation(grid.T.reshape(-1, length))
    count = min(batch_size // length, len(sequences))
    sequences = np.pad(sequences, ((0, -len(sequences) % count), (0, 0)), constant_values=-1)
    return sequences.reshape(-1, count, length).transpose(0, 2, 1).reshape(-1, count * length)


def _flatten(array: Array) -> Array:
    return array.reshape(-1, *array.shape[2:])
