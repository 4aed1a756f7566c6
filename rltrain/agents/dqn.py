"""The DQN family, from Mnih et al. (2015) to Rainbow, IQN, Munchausen and their recurrent forms."""

from typing import Annotated, Generic, Literal, NamedTuple, Unpack

import numpy as np
import torch
from torch import Tensor

from rltrain.agents.base import Agent, AgentArguments
from rltrain.agents.parts.averaged_policy import average_step
from rltrain.agents.parts.exploration import Exploration
from rltrain.agents.parts.held_noise import HeldNoise
from rltrain.agents.parts.imitation import Pupil
from rltrain.agents.parts.q_policy import QPolicy, select
from rltrain.agents.parts.sequences import Unrolled, first_steps, rows_of
from rltrain.errors import UsageError
from rltrain.kernels import Kernel, to_tensor
from rltrain.marks import Fixed, RewardUnits, Shapes
from rltrain.marks.ranges import Count, Fraction, Hold, Positive, PositiveFraction, PositiveInt
from rltrain.networks import Head, ImplicitHead, Net, losses
from rltrain.networks.heads import Fit
from rltrain.networks.layers import NoisyLinear
from rltrain.networks.picking import Picks
from rltrain.optimizers import Target
from rltrain.schedules import Schedule, as_schedule
from rltrain.spaces.actions import Actions
from rltrain.types import Array, Batch, Clock, Observation, Sample, Sequences, T, Update

METRICS = ("loss", "q_mean", "td_error", "gradient_norm", "edge_mass")


class Noise(NamedTuple, Generic[T]):
    """The weight noise for each of an update's passes through a noisy network, and IQN's quantile levels."""

    online: T | None
    target: T | None
    chooser: T | None
    levels: T | None = None
    target_levels: T | None = None


NO_NOISE: Noise[Array] = Noise(None, None, None)


class Passes(NamedTuple):
    """Network outputs, with a row for each step."""

    online: Tensor  # At the step. Only these have gradients.
    levels: Tensor | None  # Those of `online`, for IQN.
    target: Tensor  # At the observation to bootstrap from.
    chooser: Tensor  # There too, from the network that picks the next action.
    present: Tensor | None  # The target network's at the step, for Munchausen.


class DQN(Agent):
    needs = "Discrete actions"
    takes_picks = True
    policy: QPolicy

    def __init__(
        self,
        *,
        head: Annotated[Head, Shapes.of_class],
        double: bool,
        dueling: Annotated[bool, Shapes],
        noisy: Annotated[bool, Shapes],
        noisy_sigma: Annotated[Positive, Fixed],
        noise_hold: Annotated[Count, Fixed],
        n_step: PositiveInt,
        reduction: Literal["mean", "sum"],
        tau: PositiveFraction,
        target_period: PositiveInt,
        average_rate: Annotated[PositiveFraction | None, Fixed],
        epsilon: Fraction | Schedule,
        sequence_length: PositiveInt | Literal["episode"],
        burn_in: Count,
        random_hold: Annotated[Hold, Fixed],
        holding_envs: Fraction,
        munchausen: bool,
        munchausen_alpha: Fraction,
        munchausen_tau: Annotated[Positive, RewardUnits],
        munchausen_clip: Annotated[Positive, RewardUnits],
        learner: bool = True,
        **common: Unpack[AgentArguments],
    ) -> None:
        super().__init__(**common)
        self.double_q = double and not munchausen  # Munchausen's target picks no single action.
        self.munchausen = munchausen
        self.munchausen_alpha = munchausen_alpha
        self.munchausen_tau = munchausen_tau
        self.munchausen_clip = munchausen_clip
        self.reduction = reduction
        self.tau = tau
        self.target_period = target_period
        self.average_rate = average_rate
        self.epsilon = as_schedule(epsilon, "agent.epsilon", at_most=1)
        self.exploration = Exploration(
            self.spaces.actions, self.rng, common["role"].exploration_scale, random_hold, holding_envs
        )
        self.held_actions = self.exploration.held  # As a child, it is saved.
        self.value_metrics = ("q_mean", "td_error") if head.error_is_a_return else ("q_mean",)
        self.sampling = self.sampling._replace(n_step=n_step)
        if self.network.memory:
            self._sample_sequences(sequence_length, burn_in)

        featurizer = self.make_featurizer()
        levels = (head.size, head.cosines) if isinstance(head, ImplicitHead) else None
        size = 1 if levels else head.size
        outputs = [((self.spaces.actions.sizes[0] + dueling) * size, 1.0)]
        picks = Picks(start=dueling * size, width=size, centred=dueling)
        sigma = noisy_sigma if noisy else None
        net = Net(self.network, featurizer.shapes, outputs, noise_sigma=sigma, levels=levels, picks=picks)
        self.adopt(QPolicy(featurizer, net, head, dueling))
        self._noise_size = net.noise_size
        self._level_count = head.size if levels else 0
        self.held_noise = HeldNoise(net.noise_size, noise_hold) if noisy and noise_hold else None
        if learner:
            self.optimizer = self.make_optimizer(net)
            self.target = Target(self.optimizer)
            self.learn = Kernel(self, self.gradient_step)
        if average_rate is not None:
            self.policy.average = Target(self.optimizer if learner else net)

    @staticmethod
    def fits(actions: Actions) -> bool:
        return actions.is_one_choice

    def act(self, obs: Observation[Array], clock: Clock) -> tuple[Array, Array | None]:
        count = len(obs.leaves[0])
        if clock.steps < clock.warmup_steps and obs.memory is None:
            return self.exploration.random(obs), None
        noise = self._noise(1)[0] if self.held_noise is None else self.held_noise.take(self.rng, count)
        greedy, *memory = self.explore(obs, noise)
        epsilon = 1.0 if clock.steps < clock.warmup_steps else self.exploration.scale * self.epsilon(clock)
        return self.exploration.mix(obs, greedy, epsilon), memory[0] if memory else None

    @property
    def pupil(self) -> Pupil:
        return Pupil(self.sampling, self.optimizer, improve_values=self.improve)

    def improve(self, batch: Sample[Array], clock: Clock) -> Update:
        tau = self.tau if (clock.updates + 1) % self.target_period == 0 else 0.0
        lr = self.lr * self.lr_factor(clock)
        noise = Noise(*self._noise(3), *self._levels(batch)) if self._noise_size or self._level_count else NO_NOISE
        return self.submit(self.learn, METRICS, batch, noise, lr, tau, average_step(self.average_rate, clock))

    def gradient_step(
        self, batch: Sample[Tensor], noise: Noise[Tensor], lr: Tensor, tau: Tensor, average_rate: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        rows = rows_of(batch, self.sampling.burn_in)
        passes = self._unroll(rows, noise) if isinstance(rows, Unrolled) else self._pass(rows.steps, noise)
        fit, q = self._fit(rows.steps, passes)
        fit = rows.summarize(fit)
        weighted = batch.weight * fit.loss
        loss = weighted.mean() if self.reduction == "mean" else weighted.sum()
        norm = self.optimizer.minimize(loss, lr)
        self.target.follow(tau)
        self.policy.move_average(average_rate)
        overflow = [] if fit.overflow is None else [fit.overflow.mean()]
        return torch.stack([loss, rows.average(q).mean(), fit.error.mean(), norm, *overflow]), fit.error

    def _fit(self, steps: Batch[Tensor], passes: Passes) -> tuple[Fit, Tensor]:
        """The loss of Q(s, a) against reward + discount * Q_target(s', a') for each step, and Q(s, a) itself."""
        policy = self.policy
        head = policy.head
        if passes.present is None:
            next_action = policy.best(policy.per_action(passes.chooser), steps.next_obs.mask)
            next_q = select(policy.per_action(passes.target), next_action)
            reward = steps.reward
        else:
            next_q, reward = self._soft_target(steps, passes.present, passes.target)
        q = select(policy.per_action(passes.online), steps.action)
        if isinstance(head, ImplicitHead):
            return head.fit(q, next_q, reward, steps.discount, passes.levels), head.value(q.detach())
        return head.fit(q, next_q, reward, steps.discount), head.value(q.detach())

    def _soft_target(self, steps: Batch[Tensor], present: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The next outputs and the reward of Munchausen DQN (Vieillard, Pietquin and Geist, 2020, equation 2)."""
        policy = self.policy
        head = policy.head
        tau = self.munchausen_tau
        log_policy = losses.soft_log_policy(head.value(policy.per_action(present)), steps.obs.mask, tau)
        bonus = (tau * select(log_policy[:, :, None], steps.action)[:, 0]).clamp(min=-self.munchausen_clip)
        next_q = policy.per_action(target)
        next_log_policy = losses.soft_log_policy(head.value(next_q), steps.next_obs.mask, tau)
        entropy = -(next_log_policy.exp() * next_log_policy).sum(-1)
        reward = steps.reward + self.munchausen_alpha * bonus + steps.discount * tau * entropy
        return head.mix(next_q, next_log_policy), reward

    def _pass(self, batch: Batch[Tensor], noise: Noise[Tensor]) -> Passes:
        policy = self.policy
        features = policy.featurizer(batch.obs.leaves)
        with torch.no_grad():
            next_features = policy.featurizer(batch.next_obs.leaves)
            target = self.target.network(next_features, noise.target, levels=noise.target_levels)
            # Double Q-learning lets the online network choose a' (van Hasselt et al., 2016).
            chooser = policy.net(next_features, noise.chooser) if self.double_q else target
            if self._chooses_apart:
                chooser = self.target.network(next_features, noise.target)
            present = self.target(features, noise.target) if self.munchausen else None
        return Passes(policy.net(features, noise.online, levels=noise.levels), noise.levels, target, chooser, present)

    def _unroll(self, rows: Unrolled, noise: Noise[Tensor]) -> Passes:
        features = self.policy.featurizer(rows.obs.leaves)
        online = rows.through(self.policy.net, features, noise.online, noise.levels)
        with torch.no_grad():
            target = rows.through(self.target.network, features, noise.target, noise.target_levels)
            chooser = rows.later(online if self.double_q else target)
            if self._chooses_apart:
                chooser = rows.later(rows.through(self.target.network, features, noise.target))
        levels = None if noise.levels is None else rows.now(noise.levels)
        return Passes(
            rows.now(online), levels, rows.later(target), chooser, rows.now(target) if self.munchausen else None
        )

    def scheduled(self, clock: Clock) -> dict[str, float]:
        return super().scheduled(clock) | {"epsilon": self.epsilon(clock)}

    def policy_noise(self, count: int, clock: Clock) -> Array | None:
        return self._noise(1)[0]

    def values(self, obs: Observation[Tensor]) -> Tensor:
        return self.policy.values(obs)

    def predicted_returns(self, batch: Sample[Array]) -> Tensor:
        obs, action = first_steps(batch, self.sampling.burn_in)
        tensors = self.policy.tensors(obs)
        outputs, _ = self.policy.net.step(self.policy.featurizer(tensors.leaves), tensors.memory)
        return self.policy.head.returns(select(self.policy.per_action(outputs), to_tensor(action, self.device)))

    @property
    def _chooses_apart(self) -> bool:
        """IQN chooses a' at other levels than those that value it. Otherwise it would pick what they flatter."""
        return bool(self._level_count) and not (self.double_q or self.munchausen)

    def _levels(self, batch: Sample[Array]) -> tuple[Array, ...]:
        """For IQN, those of the online and of the target network, drawn for each observation."""
        if not self._level_count:
            return ()
        rows = batch.restart.size if isinstance(batch, Sequences) else len(batch.reward)
        return tuple(self.rng.random((2, rows, self._level_count), np.float32))

    def _noise(self, passes: int) -> tuple[Array | None, ...]:
        """Each pass through a noisy network gets its own."""
        if not self._noise_size:
            return (None,) * passes
        drawn = NoisyLinear.draw(self.rng, passes, self._noise_size)
        return tuple([drawn[number] for number in range(passes)])  # Iterating over an array ends with a slow error.

    def _sample_sequences(self, length: int | Literal["episode"], burn_in: int) -> None:
        if length == "episode":
            if self.spaces.time_limit is None:
                raise UsageError("agent.sequence_length=episode needs a time limit. Set env.max_episode_steps.")
            length = self.spaces.time_limit
            burn_in = 0
        self.sampling = self.sampling._replace(sequence_length=length, burn_in=burn_in)
        self.unrolled_steps = burn_in + length + self.sampling.n_step
