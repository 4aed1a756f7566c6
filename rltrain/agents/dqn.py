"""The DQN family, from Mnih et al. (2015) to Rainbow (Hessel et al., 2018) and its recurrent form."""

from typing import Annotated, Generic, Literal, NamedTuple, Unpack

import torch
from torch import Tensor

from rltrain.actions import Actions
from rltrain.agents.base import Agent, AgentArguments
from rltrain.agents.parts.held_noise import HeldNoise
from rltrain.agents.parts.q_policy import QPolicy
from rltrain.errors import UsageError
from rltrain.kernels import Kernel, to_tensor
from rltrain.marks import Fixed, IfMissing, Shapes
from rltrain.networks import Head, Net
from rltrain.networks.heads import Fit
from rltrain.networks.layers import NoisyLinear
from rltrain.optimizers import Target
from rltrain.ranges import Count, Fraction, Hold, Positive, PositiveFraction, PositiveInt
from rltrain.schedules import Schedule, as_schedule
from rltrain.types import Array, Batch, Clock, Observation, Sequences, T, Update

METRICS = ("loss", "q_mean", "td_error", "gradient_norm", "edge_mass")
PRIORITY_MIX = 0.9  # A sequence's priority is this much its greatest error, the rest its mean (Kapturowski, 2019).
AVERAGE_LAG = 8  # The average trails by at most the updates so far over this, so that short runs do not play stale.


class Noise(NamedTuple, Generic[T]):
    """The weight noise for each of an update's passes through a noisy network, or None."""

    online: T | None
    target: T | None
    chooser: T | None


class DQN(Agent):
    needs = "Discrete actions"
    policy: QPolicy

    def __init__(
        self,
        *,
        head: Annotated[Head, Shapes.of_class],
        double: bool,
        dueling: Annotated[bool, Shapes],
        noisy: Annotated[bool, Shapes],
        noisy_sigma: Annotated[Positive, Fixed],
        noise_hold: Annotated[Count, Fixed, IfMissing(0)],
        n_step: PositiveInt,
        reduction: Literal["mean", "sum"],
        tau: PositiveFraction,
        target_period: PositiveInt,
        average_rate: Annotated[PositiveFraction | None, Fixed, IfMissing(None)],
        epsilon: Fraction | Schedule,
        sequence_length: PositiveInt | Literal["episode"],
        burn_in: Count,
        random_hold: Annotated[Hold, Fixed, IfMissing(1)] = 1,
        learner: bool = True,
        **common: Unpack[AgentArguments],
    ) -> None:
        super().__init__(**common)
        self.double_q = double
        self.reduction = reduction
        self.tau = tau
        self.target_period = target_period
        self.average_rate = average_rate
        self.epsilon = as_schedule(epsilon, "agent.epsilon", at_most=1)
        self.hold_random_actions(random_hold)
        self.value_metrics = ("q_mean", "td_error") if head.error_is_a_return else ("q_mean",)
        self.sampling = self.sampling._replace(n_step=n_step)
        if self.network.memory:
            self._sample_sequences(sequence_length, burn_in)

        featurizer = self.make_featurizer()
        outputs = [((self.spaces.actions.sizes[0] + dueling) * head.size, 1.0)]
        net = Net(self.network, featurizer.shapes, outputs, noise_sigma=noisy_sigma if noisy else None)
        self.adopt(QPolicy(featurizer, net, head, dueling))
        self._noise_size = net.noise_size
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
            return self.random_actions(obs), None
        noise = self._noise(1)[0] if self.held_noise is None else self.held_noise.take(self.rng, count)
        greedy, *memory = self.explore(obs, noise)
        epsilon = 1.0 if clock.steps < clock.warmup_steps else self.exploration_scale * self.epsilon(clock)
        return self.random_actions(obs, greedy, epsilon), memory[0] if memory else None

    def improve(self, batch: Batch[Array] | Sequences[Array], clock: Clock) -> Update:
        tau = self.tau if (clock.updates + 1) % self.target_period == 0 else 0.0
        average_rate = self.average_rate and max(self.average_rate, AVERAGE_LAG / (AVERAGE_LAG + clock.updates))
        lr = self.lr * self.lr_factor(clock)
        return self.submit(self.learn, METRICS, batch, Noise(*self._noise(3)), lr, tau, average_rate)

    def gradient_step(
        self,
        batch: Batch[Tensor] | Sequences[Tensor],
        noise: Noise[Tensor],
        lr: Tensor,
        tau: Tensor,
        average_rate: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        fit, q = self._fit_sequences(batch, noise) if isinstance(batch, Sequences) else self._fit_steps(batch, noise)
        weighted = batch.weight * fit.loss
        loss = weighted.mean() if self.reduction == "mean" else weighted.sum()
        norm = self.optimizer.minimize(loss, lr)
        self.target.follow(tau)
        if self.policy.average is not None and average_rate is not None:
            self.policy.average.follow(average_rate)
        overflow = [] if fit.overflow is None else [fit.overflow.mean()]
        return torch.stack([loss, q.mean(), fit.error.mean(), norm, *overflow]), fit.error

    def _fit_steps(self, batch: Batch[Tensor], noise: Noise[Tensor]) -> tuple[Fit, Tensor]:
        """The loss of Q(s, a) against reward + discount * Q_target(s', a') for each sample, and Q(s, a) itself."""
        policy = self.policy
        with torch.no_grad():
            next_features = policy.featurizer(batch.next_obs.leaves)
            target = self.target(next_features, noise.target)
            # Double Q-learning lets the online network choose a' (van Hasselt et al., 2016).
            chooser = policy.net(next_features, noise.chooser) if self.double_q else target
            next_q = self._next_q(chooser, target, batch.next_obs.mask)
        outputs = policy.net(policy.featurizer(batch.obs.leaves), noise.online)
        q = _select(policy.per_action(outputs), batch.action)
        return policy.head.fit(q, next_q, batch.reward, batch.discount), policy.head.value(q.detach())

    def _next_q(self, chooser: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        """The `target` network's outputs for the legal action that `chooser`'s outputs rank highest."""
        next_action = self.policy.best(self.policy.per_action(chooser), mask)
        return _select(self.policy.per_action(target), next_action)

    def _fit_sequences(self, batch: Sequences[Tensor], noise: Noise[Tensor]) -> tuple[Fit, Tensor]:
        """The same loss at each step of each sequence, averaged over the steps that are inside the episode."""
        policy = self.policy
        burn_in = self.sampling.burn_in
        length, count = batch.valid.shape
        obs = batch.obs.map(lambda part: part.flatten(0, 1))
        assert obs.memory is not None
        features = policy.featurizer(obs.leaves)
        outputs = policy.net.unroll(features, obs.memory, batch.restart, noise.online, burn_in)
        with torch.no_grad():
            next_rows = (batch.next_row * count + torch.arange(count, device=batch.next_row.device)).flatten()
            target = self.target.network.unroll(features, obs.memory, batch.restart, noise.target)[next_rows]
            chooser = outputs[next_rows] if self.double_q else target
            next_q = self._next_q(chooser, target, None if obs.mask is None else obs.mask[next_rows])
        learned = outputs[burn_in * count : (burn_in + length) * count]
        q = _select(policy.per_action(learned), batch.action.flatten(0, 1))
        fit = policy.head.fit(q, next_q, batch.reward.flatten(0, 1), batch.discount.flatten(0, 1))

        def average(values: Tensor) -> Tensor:
            return (values.view(length, count) * batch.valid).sum(0) / batch.valid.sum(0)

        greatest = (fit.error.view(length, count) * batch.valid).amax(0)
        error = PRIORITY_MIX * greatest + (1 - PRIORITY_MIX) * average(fit.error)
        overflow = None if fit.overflow is None else average(fit.overflow)
        return Fit(average(fit.loss), error, overflow), average(policy.head.value(q.detach()))

    def scheduled(self, clock: Clock) -> dict[str, float]:
        return super().scheduled(clock) | {"epsilon": self.epsilon(clock)}

    def policy_noise(self, count: int, clock: Clock) -> Array | None:
        return self._noise(1)[0]

    def values(self, obs: Observation[Tensor]) -> Tensor:
        return self.policy.values(obs)

    def predicted_returns(self, batch: Batch[Array] | Sequences[Array]) -> Tensor:
        obs = batch.obs
        action = batch.action
        if isinstance(batch, Sequences):
            obs = obs.map(lambda part: part[self.sampling.burn_in])
            action = action[0]
        tensors = obs.map(lambda part: to_tensor(part, self.device))
        outputs, _ = self.policy.net.step(self.policy.featurizer(tensors.leaves), tensors.memory)
        return self.policy.head.returns(_select(self.policy.per_action(outputs), to_tensor(action, self.device)))

    def _noise(self, passes: int) -> tuple[Array | None, ...]:
        """Each pass through a noisy network gets its own."""
        size = self._noise_size
        return tuple(NoisyLinear.draw(self.rng, passes, size)) if size else (None,) * passes

    def _sample_sequences(self, length: int | Literal["episode"], burn_in: int) -> None:
        if length == "episode":
            if self.spaces.time_limit is None:
                raise UsageError("agent.sequence_length=episode needs a time limit. Set env.max_episode_steps.")
            length = self.spaces.time_limit
            burn_in = 0
        self.sampling = self.sampling._replace(sequence_length=length, burn_in=burn_in)
        self.unrolled_steps = burn_in + length + self.sampling.n_step


def _select(per_action: Tensor, action: Tensor) -> Tensor:
    """Row `action` [B, 1] of `per_action` [B, actions, size]. Unlike `gather`, its gradient vectorizes."""
    chosen = action == torch.arange(per_action.shape[1], device=action.device)
    return (per_action * chosen[:, :, None]).sum(1)
