"""The DQN family, from Mnih et al. (2015) to Rainbow (Hessel et al., 2018) and its recurrent form."""

from typing import Any, Literal

import torch
from torch import Tensor

from rltrain.agents.base import Agent
from rltrain.agents.held_noise import HeldNoise
from rltrain.agents.q_policy import QPolicy
from rltrain.agents.support import SupportWatch
from rltrain.compilation import Kernel, to_tensor
from rltrain.errors import UsageError
from rltrain.networks import Head, Net
from rltrain.networks.heads import Fit
from rltrain.networks.layers import NoisyLinear
from rltrain.optimizers import Target
from rltrain.ranges import Count, Fraction, Positive, PositiveFraction, PositiveInt
from rltrain.schedules import Schedule, as_schedule
from rltrain.spaces import Actions
from rltrain.types import Array, Batch, Clock, Observation, Sequences, Update

METRICS = ("loss", "q_mean", "td_error", "gradient_norm", "edge_mass")
PRIORITY_MIX = 0.9  # A sequence's priority is this much its greatest error, the rest its mean (Kapturowski, 2019).
AVERAGE_LAG = 8  # The average trails by at most the updates so far over this, so that short runs do not play stale.


class DQN(Agent):
    needs = "Discrete actions"
    policy: QPolicy

    def __init__(
        self,
        *,
        head: Head,
        double: bool,
        dueling: bool,
        noisy: bool,
        noisy_sigma: Positive,
        noise_hold: Count,
        n_step: PositiveInt,
        reduction: Literal["mean", "sum"],
        tau: PositiveFraction,
        target_period: PositiveInt,
        average_rate: PositiveFraction | None,
        epsilon: Fraction | Schedule,
        sequence_length: PositiveInt | Literal["episode"],
        burn_in: Count,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.double_q, self.reduction, self.tau, self.target_period = double, reduction, tau, target_period
        self.epsilon = as_schedule(epsilon, "agent.epsilon", at_most=1)
        self.sampling = self.sampling._replace(n_step=n_step)
        if self.network.memory:
            self._sample_sequences(sequence_length, burn_in)

        featurizer = self.make_featurizer()
        outputs = [((self.spaces.actions.sizes[0] + dueling) * head.size, 1.0)]
        net = Net(self.network, featurizer.shapes, outputs, noise_sigma=noisy_sigma if noisy else None)
        self.adopt(QPolicy(featurizer, net, head, dueling))
        self.optimizer = self.make_optimizer(net)
        self.target = Target(self.optimizer)
        self.average_rate = average_rate
        self.policy.average = None if average_rate is None else Target(self.optimizer)
        self.held_noise = HeldNoise(net.noise_size, noise_hold) if noisy and noise_hold else None
        self.learn = Kernel(self, self.gradient_step)
        self._watch = SupportWatch()

    @staticmethod
    def fits(actions: Actions) -> bool:
        return actions.kind == "Discrete"

    def act(self, obs: Observation[Array], clock: Clock) -> tuple[Array, Array | None]:
        actions, count = self.spaces.actions, len(obs.leaves[0])
        if clock.steps < clock.warmup_steps and obs.memory is None:
            return actions.sample(self.rng, count, obs.mask), None
        noise = self._noise(1)[0] if self.held_noise is None else self.held_noise.take(self.rng, count)
        greedy, *memory = self.explore(obs, noise)
        epsilon = 1.0 if clock.steps < clock.warmup_steps else self.exploration_scale * self.epsilon(clock)
        return actions.mix(greedy, epsilon, self.rng, obs.mask), memory[0] if memory else None

    def improve(self, batch: Batch[Array] | Sequences[Array], clock: Clock) -> Update:
        tau = self.tau if (clock.updates + 1) % self.target_period == 0 else 0.0
        average_rate = self.average_rate and max(self.average_rate, AVERAGE_LAG / (AVERAGE_LAG + clock.updates))
        values, errors = self.learn(batch, self._noise(3), self.lr * self.lr_factor(clock), tau, average_rate)
        metrics = dict(zip(METRICS, values.tolist(), strict=False))
        self._watch.see(metrics.get("edge_mass", 0.0))
        return Update(metrics, errors)

    def gradient_step(
        self,
        batch: Batch[Tensor] | Sequences[Tensor],
        noise: tuple[Tensor | None, ...],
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

    def _fit(
        self, outputs: Tensor, chooser: Tensor, target: Tensor, mask: Tensor | None, *step: Tensor
    ) -> tuple[Fit, Tensor]:
        """The loss of each window. At its next observation, `chooser` picks the action and `target` values it."""
        policy, (action, reward, discount) = self.policy, step
        next_action = policy.best(policy.per_action(chooser), mask)
        taken = _select(policy.per_action(outputs), action)
        fit = policy.head.fit(taken, _select(policy.per_action(target), next_action), reward, discount)
        return fit, policy.head.value(taken.detach())

    def _fit_steps(self, batch: Batch[Tensor], noise: tuple[Tensor | None, ...]) -> tuple[Fit, Tensor]:
        net, featurizer = self.policy.net, self.policy.featurizer
        with torch.no_grad():
            after = featurizer(batch.next_obs.leaves)
            target = self.target(after, noise[1])
            chooser = net(after, noise[2]) if self.double_q else target
        outputs = net(featurizer(batch.obs.leaves), noise[0])
        return self._fit(outputs, chooser, target, batch.next_obs.mask, batch.action, batch.reward, batch.discount)

    def _fit_sequences(self, batch: Sequences[Tensor], noise: tuple[Tensor | None, ...]) -> tuple[Fit, Tensor]:
        """The same loss at each step of each sequence, averaged over the steps that are inside the episode."""
        (length, count), burn_in = batch.valid.shape, self.sampling.burn_in
        obs = batch.obs.map(lambda part: part.flatten(0, 1))
        assert obs.memory is not None
        features = self.policy.featurizer(obs.leaves)
        outputs = self.policy.net.unroll(features, obs.memory, batch.restart, noise[0], burn_in)
        with torch.no_grad():
            after = (batch.next_row * count + torch.arange(count, device=batch.next_row.device)).flatten()
            target = self.target.network.unroll(features, obs.memory, batch.restart, noise[1])[after]
            chooser = outputs[after] if self.double_q else target
        step = (part.flatten(0, 1) for part in (batch.action, batch.reward, batch.discount))
        mask = None if obs.mask is None else obs.mask[after]
        fit, q = self._fit(outputs[burn_in * count : (burn_in + length) * count], chooser, target, mask, *step)

        def average(values: Tensor) -> Tensor:
            return (values.view(length, count) * batch.valid).sum(0) / batch.valid.sum(0)

        greatest = (fit.error.view(length, count) * batch.valid).amax(0)
        error = PRIORITY_MIX * greatest + (1 - PRIORITY_MIX) * average(fit.error)
        return Fit(average(fit.loss), error, None if fit.overflow is None else average(fit.overflow)), average(q)

    def scheduled(self, clock: Clock) -> dict[str, float]:
        return super().scheduled(clock) | {"epsilon": self.epsilon(clock)}

    def predicted_returns(self, batch: Batch[Array] | Sequences[Array]) -> Tensor:
        obs, action = batch.obs, batch.action
        if isinstance(batch, Sequences):
            obs, action = obs.map(lambda part: part[self.sampling.burn_in]), action[0]
        tensors = obs.map(lambda part: to_tensor(part, self.device))
        outputs, _ = self.policy.net.step(self.policy.featurizer(tensors.leaves), tensors.memory)
        return self.policy.head.returns(_select(self.policy.per_action(outputs), to_tensor(action, self.device)))

    def _noise(self, passes: int) -> tuple[Array | None, ...]:
        """Each pass through a noisy network gets its own."""
        size = self.policy.net.noise_size
        return tuple(NoisyLinear.draw(self.rng, passes, size)) if size else (None,) * passes

    def _sample_sequences(self, length: int | Literal["episode"], burn_in: int) -> None:
        if length == "episode":
            if self.spaces.time_limit is None:
                raise UsageError("agent.sequence_length=episode needs a time limit. Set env.max_episode_steps.")
            length, burn_in = self.spaces.time_limit, 0
        self.sampling = self.sampling._replace(sequence_length=length, burn_in=burn_in)
        self.unrolled_steps = burn_in + length + self.sampling.n_step


def _select(per_action: Tensor, action: Tensor) -> Tensor:
    """Row `action` [B, 1] of `per_action` [B, actions, size]. Unlike `gather`, its gradient vectorizes."""
    chosen = action == torch.arange(per_action.shape[1], device=action.device)
    return (per_action * chosen[:, :, None]).sum(1)
