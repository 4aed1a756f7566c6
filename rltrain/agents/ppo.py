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
from rltrain.kernels import Kernel
from rltrain.marks import Fixed, Inherited, RewardUnits, Shapes, StepSize
from rltrain.networks.distributions import Choices, Gaussian, Product
from rltrain.ranges import Fraction, NonNegative, Positive, PositiveInt
from rltrain.returns import generalized_advantages
from rltrain.schedules import Schedule, as_schedule
from rltrain.types import Array, Clock, Observation, Step, T, Update

METRICS = ("loss", "actor_loss", "critic_loss", "entropy", "kl", "clip_fraction", "gradient_norm")
ROWS_PER_PASS = 256  # At most, in the passes over a whole rollout.
BYTES_AT_ONCE = 4_000_000  # Of observations. Minibatches go to a kernel together, up to this size.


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
            self.assess = Kernel(self, self.log_prob_and_value)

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
        return step._replace(reward=self.reward_normalizer(step.reward, step.ended, step.idle))

    def improve(self, rollout: Step, clock: Clock) -> Update:
        """`rollout` is [time, env]. The policy has not changed since it acted, so the old outputs are computed here."""
        rows = self._rows(rollout)
        real = rows.share > 0
        explained = 1 - rows.advantage[real].var() / (rows.target[real].var() + 1e-8)
        results = []
        for minibatches in self._epochs(rollout, rows):
            results += self._learn_from(minibatches, clock)
            if self.target_kl is not None and results[-1][METRICS.index("kl")] > self.target_kl:
                break
        metrics = dict(zip(METRICS, np.mean(results, axis=0).tolist(), strict=True))
        metrics |= {"explained_variance": float(explained), "value_mean": float(rows.value[real].mean())}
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
        log_ratio = torch.where(batch.share > 0, log_prob - batch.log_prob, 0.0)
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

    def call_kernels(self, obs: Observation[Array], batch: Step) -> None:
        self.act(obs, Clock())
        self._learn_from(next(self._epochs(batch, self._rows(batch), at_once=1)), Clock())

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

    def _learn_from(self, minibatches: Minibatch[Array], clock: Clock) -> list[list[float]]:
        lr = self.lr * self.lr_factor(clock)
        (metrics,) = self.learn.each(minibatches, lr, self.clip_range(clock), self.entropy_coef)
        return metrics.tolist()

    def _rows(self, rollout: Step) -> Minibatch[Array]:
        """The whole rollout as one batch, with advantages under the present critic. `share` is true for real rows."""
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
        idle = np.zeros_like(cut) if rollout.idle is None else rollout.idle
        first = np.roll(cut | idle, 1, axis=0).ravel()
        return Minibatch(obs, action, log_prob, value, advantage, value + advantage, first, ~idle.ravel())

    def _evaluate(self, obs: Observation[Array], action: Array) -> tuple[Array, Array]:
        """`log_prob_and_value` of any number of rows. The last pass repeats rows, to keep its shape."""
        size = min(self.sampling.batch_size, ROWS_PER_PASS)
        indices = (np.arange(len(action) + -len(action) % size) % len(action)).reshape(-1, size)
        passes = [
            self.assess.each(obs.with_parts([part.take(index, 0) for part in obs.parts()]), action.take(index, 0))
            for index in _in_groups(indices, self._at_once(size))
        ]
        log_prob, value = (np.concatenate(parts).ravel()[: len(action)] for parts in zip(*passes, strict=True))
        return log_prob, value

    def _epochs(self, rollout: Step, rows: Minibatch[Array], at_once: int = 0) -> Iterator[Minibatch[Array]]:
        """Several minibatches at a time, stacked."""
        batch_size = self.sampling.batch_size
        at_once = at_once or (self._at_once(batch_size) if self.target_kl is None else 1)
        for epoch in range(self.epochs):
            if epoch and self.refresh_advantages:
                fresh = self._rows(rollout)
                rows = rows._replace(advantage=fresh.advantage, target=fresh.target)
            indices = shuffled_minibatches(rollout.reward.shape, batch_size, self.unrolled_steps, self.rng)
            for index in _in_groups(indices, at_once):
                real = (index >= 0) & rows.share.take(index)
                share = real / np.maximum(real.sum(1, keepdims=True), 1)
                obs = rows.obs.with_parts([part.take(index, 0) for part in rows.obs.parts()])
                yield Minibatch(obs, *(column.take(index, 0) for column in rows[1:-1]), share)  # type: ignore[call-arg]

    def _at_once(self, rows: int) -> int:
        return max(BYTES_AT_ONCE // (rows * sum(part.nbytes for part in self.spaces.blank(1).parts())), 1)


def _distribution(actions: Actions, initial_std: float) -> Choices | Gaussian | Product:
    if actions.sizes and actions.low:
        return Product(Choices(actions.sizes), Gaussian(len(actions.low), initial_std))
    return Choices(actions.sizes) if actions.sizes else Gaussian(len(actions.low), initial_std)


def shuffled_minibatches(shape: tuple[int, ...], batch_size: int, length: int, rng: np.random.Generator) -> Array:
    """[minibatches, rows]: each row of a [time, env] rollout once, in sequences of `length` steps. -1 pads."""
    steps, lanes = shape
    sequences = _padded(np.arange(steps * lanes).reshape(shape), length).T.reshape(-1, length)
    count = min(batch_size // length, len(sequences))
    sequences = _padded(sequences.take(rng.permutation(len(sequences)), 0), count)
    return sequences.reshape(-1, count, length).transpose(0, 2, 1).reshape(-1, count * length)


def _padded(rows: Array, multiple: int) -> Array:
    return np.concatenate([rows, np.full((-len(rows) % multiple, rows.shape[1]), -1)])


def _in_groups(rows: Array, count: int) -> list[Array]:
    return np.split(rows, range(count, len(rows), count))


def _flatten(array: Array) -> Array:
    return array.reshape(-1, *array.shape[2:])
