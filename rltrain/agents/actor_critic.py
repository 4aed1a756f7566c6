"""What the off-policy actor-critics share: the critics, and taking turns with the actor."""

import contextlib
import dataclasses
from typing import Annotated, Any, Unpack

import torch
from annotated_types import Le
from torch import Tensor

from rltrain.agents.base import Agent, AgentArguments
from rltrain.agents.parts.actor import Actor
from rltrain.agents.parts.averaged_policy import average_step
from rltrain.agents.parts.critics import ActionCode, Critics, CriticsAndTrunk, jointly
from rltrain.agents.parts.exploration import Exploration
from rltrain.agents.parts.imitation import Pupil
from rltrain.agents.parts.sequences import Unrolled, first_steps, rows_of
from rltrain.errors import UsageError
from rltrain.kernels import Kernel, to_tensor
from rltrain.marks import Fixed, Shapes
from rltrain.marks.ranges import Count, Fraction, Hold, Positive, PositiveFraction, PositiveInt
from rltrain.networks import Head, ImplicitHead, Net, QuantileHead, losses
from rltrain.networks.features import Features
from rltrain.networks.layers import batch_statistics
from rltrain.optimizers import Optimizer, Target
from rltrain.spaces.actions import Actions
from rltrain.types import Array, Batch, Clock, Observation, Sample, Sequences, Update


class ActorCriticArguments(AgentArguments):
    head: Annotated[Head, Shapes.of_class]
    twin_critics: Annotated[bool, Shapes]
    critics: Annotated[Annotated[PositiveInt, Le(100)] | None, Shapes]
    dropped_quantiles: Count | None
    batch_norm: Annotated[bool, Shapes]
    batch_renorm: Annotated[bool, Shapes]
    target_critics: Annotated[bool, Fixed]
    n_step: PositiveInt
    tau: PositiveFraction
    average_rate: Annotated[PositiveFraction | None, Fixed]
    actor_hidden: Annotated[list[PositiveInt] | None, Shapes]
    critic_hidden: Annotated[list[PositiveInt] | None, Shapes]
    actor_lr: Positive | None
    critic_lr: Positive | None
    actor_clip_norm: Positive | None
    critic_clip_norm: Positive | None
    random_hold: Annotated[Hold, Fixed]
    holding_envs: Fraction
    sequence_length: PositiveInt
    burn_in: Count


class ActorCritic(Agent):
    """A subclass adopts its policy, and defines `act`, `next_action`, `actor_inputs`, `actor_step` and `improve`."""

    needs = "Box actions with finite bounds"
    value_metrics: tuple[str, ...] = ("q1_mean", "q1_std", "q2_mean", "q2_std", "q_difference")
    actor_metrics: tuple[str, ...] = ("actor_loss", "actor_gradient_norm")
    cycle = 1  # The updates after which the turns of the actor and the critics repeat.
    policy: Actor
    actor_optimizer: Optimizer

    def __init__(self, *, learner: bool = True, **common: Unpack[ActorCriticArguments]) -> None:
        super().__init__(**common)  # type: ignore[misc] # The base reads only the arguments that it knows.
        self.sampling = self.sampling._replace(n_step=common["n_step"])
        self.head = common["head"].to(self.device)
        self.tau = common["tau"]
        self.average_rate = common["average_rate"]
        self.dropped_quantiles = common["dropped_quantiles"]
        self.batch_norm = common["batch_norm"]
        self.batch_renorm = common["batch_renorm"] and self.batch_norm
        self.dimensions = self.spaces.actions.dimensions
        self.actor_lr = common["actor_lr"] or self.lr
        self.critic_lr = common["critic_lr"] or self.lr
        self.actor_hidden = common["actor_hidden"]
        self.actor_clip_norm = common["actor_clip_norm"]
        self.exploration = Exploration(
            self.spaces.actions,
            self.rng,
            common["role"].exploration_scale,
            common["random_hold"],
            common["holding_envs"],
        )
        self.held_actions = self.exploration.held  # As a child, it is saved.
        self._check_head()
        if self.head.error_is_a_return:
            self.value_metrics += ("td_error",)
        self._settings = self.network  # Of the actor and the critics.
        self._shapes = self.make_featurizer().shapes  # Of their inputs.
        self._trunks: list[Net] = []  # The policy saves it, so it is no child of this module.
        if self.network.memory:
            self._build_trunk(common["sequence_length"], common["burn_in"])
        if learner:
            count = common["critics"] or (2 if common["twin_critics"] else 1)
            has_target = common["target_critics"]
            self._build_critics(count, common["critic_hidden"], common["critic_clip_norm"], has_target)

    @staticmethod
    def fits(actions: Actions) -> bool:
        return actions.bounded and not actions.sizes

    @property
    def trunk(self) -> Net | None:
        return next(iter(self._trunks), None)

    @property
    def pupil(self) -> Pupil:
        return Pupil(
            self.sampling, self.actor_optimizer, lambda batch, clock: self.improve_critics(batch, clock, self.tau)
        )

    def make_actor(self, outputs: int) -> Net:
        norm = self.batch_renorm
        return Net(
            self._settings, self._shapes, [(outputs, 0.01)], hidden=self.actor_hidden, batch_norm=norm, renormalize=norm
        )

    def keep_average(self, learner: bool) -> None:
        """Call this once there is a policy, and in a learner its optimizer."""
        if self.average_rate is not None:
            net = self.policy.net
            self.policy.average = Target(self.actor_optimizer, first=net) if learner else Target(net)

    def next_action_noise(self, count: int) -> Any:
        """What `next_action` will get as its `noise`."""
        return self.normal(count, self.dimensions)

    def next_action(self, features: Features, mask: Tensor | None, noise: Any) -> tuple[Tensor, Tensor | float]:
        """The action to bootstrap from, and a bonus to add to its value."""
        raise NotImplementedError

    def actor_inputs(self, count: int, clock: Clock) -> tuple[Any, ...]:
        """What `actor_step` will get after the states, if there are `count` of those."""
        raise NotImplementedError

    def actor_step(self, *inputs: Any, **named: Any) -> tuple[Tensor]:
        """Takes what `actor_states` reads and the `actor_inputs`, and gives the `actor_metrics`."""
        raise NotImplementedError

    def improve_critics(self, batch: Sample[Array], clock: Clock, rate: float, and_actor: bool = False) -> Update:
        count = batch.reward.size
        lr = self.critic_lr * self.lr_factor(clock)
        inputs = batch, self.next_action_noise(count), lr, rate, average_step(self.average_rate, clock)
        if not and_actor:
            return self.submit(self.learn_critics, self._metrics, *inputs)
        return self.submit(self.learn_both, self.actor_metrics + self._metrics, inputs, self.actor_inputs(count, clock))

    def improve_actor(self, batch: Sample[Array], clock: Clock) -> Update:
        inputs = self.actor_inputs(batch.reward.size, clock)
        return self.submit(self.learn_actor, self.actor_metrics, _states(batch), *inputs)

    def call_kernels(self, obs: Observation[Array], batch: Sample[Array]) -> None:
        super().call_kernels(obs, batch)
        self.improve(batch, Clock(updates=self.cycle - 1))

    def both_steps(self, critic_inputs: tuple[Any, ...], actor_inputs: tuple[Any, ...]) -> tuple[Tensor, Tensor]:
        critic_metrics, errors = self.critic_step(*critic_inputs)
        (actor_metrics,) = self.actor_alone(_states(critic_inputs[0]), *actor_inputs)
        return torch.cat([actor_metrics, critic_metrics]), errors

    def actor_alone(self, *inputs: Any) -> tuple[Tensor]:
        with batch_statistics(self.policy.net) if self.batch_renorm else contextlib.nullcontext():
            return self.actor_step(*inputs)

    def critic_step(
        self, batch: Sample[Tensor], noise: Any, lr: Tensor, rate: Tensor, average_rate: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        rows = rows_of(batch, self.sampling.burn_in)
        steps = rows.steps
        features, next_features = self.policy.read_steps(rows)
        with torch.no_grad():
            next_action, bonus = self.next_action(next_features, steps.next_obs.mask, noise)
            reward = steps.reward + steps.discount * bonus
        outputs, targets = self._criticize((features, self.code(steps.action)), (next_features, self.code(next_action)))
        target = self._cautious_target(targets)
        fits = [rows.summarize(self.head.fit(own, target, reward, steps.discount)) for own in outputs]
        loss = (batch.weight * torch.stack([fit.loss for fit in fits]).sum(0)).mean()
        norm = self.critic_optimizer.minimize(loss, lr)
        if self.critic_target is not None:
            self.critic_target.follow(rate)
        self.policy.move_average(average_rate)

        error = torch.stack([fit.error for fit in fits]).mean(0)
        q = self.head.value(outputs.detach())[:2]
        metrics = [loss, norm, error.mean(), *(x for own in q for x in (own.mean(), own.std(correction=0)))]
        metrics += [(q[0] - q[1]).abs().mean()] if len(q) == 2 else []
        metrics += [] if fits[0].overflow is None else [fits[0].overflow.mean()]
        return torch.stack(metrics), error

    @torch.no_grad()
    def actor_states(self, states: Observation[Tensor] | Sequences[Tensor]) -> tuple[Features, Tensor | None]:
        """The features and the masks. The padding of a sequence repeats its last observation, and counts as a state."""
        if isinstance(states, Observation):
            return self.policy.featurizer(states.leaves), states.mask
        unrolled = Unrolled(states, self.sampling.burn_in)
        return self.policy.read_steps(unrolled)[0], unrolled.steps.obs.mask

    def judge(self, features: Features, action: Tensor) -> Tensor:
        """The lowest critic's value. Critics whose targets are truncated are cautious already, so there the mean."""
        values = self.head.value(self.critics(features, self.code(action)))
        return values.amin(0) if self.dropped_quantiles is None else values.mean(0)

    def values(self, obs: Observation[Tensor]) -> Tensor:
        """For each option of a single choice, or else for the greedy action."""
        features, _ = self.policy.read(obs)
        greedy, _ = self.policy(obs, None)
        if not self.spaces.actions.is_one_choice:
            return self.judge(features, greedy)
        options = range(self.spaces.actions.sizes[0])
        return torch.stack([self.judge(features, torch.full_like(greedy, option)) for option in options], 1)

    def predicted_returns(self, batch: Sample[Array]) -> Tensor:
        obs, action = first_steps(batch, self.sampling.burn_in)
        features, _ = self.policy.read(self.policy.tensors(obs))
        return self.head.returns(self.critics(features, self.code(to_tensor(action, self.device)))[0])

    def _criticize(self, now: tuple[Features, Tensor], later: tuple[Features, Tensor]) -> tuple[Tensor, Tensor]:
        """The critics' outputs at the steps, and without gradients those to bootstrap from."""
        slow = self.critics if self.critic_target is None else self.critic_target
        if not self.batch_norm:
            with torch.no_grad():
                targets = slow(*later)
            return self.critics(*now), targets
        outputs, targets = jointly(self.critics, now, later)
        if self.critic_target is not None:
            with torch.no_grad():
                _, targets = jointly(self.critic_target, now, later)
        return outputs, targets.detach()

    def _cautious_target(self, targets: Tensor) -> Tensor:
        if self.dropped_quantiles is not None:
            return losses.truncated_mixture(targets, self.dropped_quantiles)
        # Clipped double Q-learning (Fujimoto et al., 2018): believe the critic that expects least.
        lowest = targets[0]
        for other in targets[1:]:
            lowest = torch.where((self.head.value(lowest) <= self.head.value(other))[:, None], lowest, other)
        return lowest

    def _check_head(self) -> None:
        if isinstance(self.head, ImplicitHead):
            raise UsageError("agent.head=implicit is for the DQN family. Use agent.head=quantile.")
        dropped = self.dropped_quantiles
        if dropped is not None and not (isinstance(self.head, QuantileHead) and dropped < self.head.size):
            raise UsageError(
                f"agent.dropped_quantiles={dropped} needs agent.head=quantile, with more quantiles than that. Change "
                "the head, or set agent.dropped_quantiles=null."
            )

    def _build_trunk(self, length: int, burn_in: int) -> None:
        # Without LayerNorm, large returns drive the memory's gates to their limits, where it stops learning.
        network = dataclasses.replace(self.network, layer_norm=True)
        sequences = max(self.sampling.batch_size // length, 1)
        self.sampling = self.sampling._replace(batch_size=sequences, sequence_length=length, burn_in=burn_in)
        self.unrolled_steps = burn_in + length + self.sampling.n_step
        trunk = Net(network, self._shapes, [(network.memory_size, 1.0)], hidden=network.hidden[:1])
        self._trunks = [trunk.to(self.device)]
        self._settings = dataclasses.replace(network, memory=None, encoder=None)
        self._shapes = [(network.memory_size + sum(shape[0] for shape in self._shapes if len(shape) == 1),)]

    def _build_critics(self, count: int, hidden: list[int] | None, clip_norm: float | None, has_target: bool) -> None:
        self.code = ActionCode(self.spaces.actions).to(self.device)
        self.critics = Critics(
            Net(
                self._settings,
                self._shapes,
                [(self.head.size, 1.0)],
                hidden=hidden,
                extra_inputs=self.code.size,
                batch_norm=self.batch_norm,
                renormalize=self.batch_renorm,
            )
            for _ in range(count)
        )
        trained = self.critics if self.trunk is None else CriticsAndTrunk(self.critics, self.trunk)
        self.critic_optimizer = self.make_optimizer(trained, clip_norm)
        self.critic_target = Target(self.critic_optimizer) if has_target else None
        self.learn_critics = Kernel(self, self.critic_step)
        self.learn_actor = Kernel(self, self.actor_alone)
        self.learn_both = Kernel(self, self.both_steps)
        names = ["q1_mean", "q1_std"] + (["q2_mean", "q2_std", "q_difference"] if count > 1 else [])
        self._metrics = ("critic_loss", "critic_gradient_norm", "td_error", *names, "edge_mass")


def _states(batch: Sample[Any]) -> Observation[Any] | Sequences[Any]:
    """As little of the batch as the actor needs."""
    return batch.obs if isinstance(batch, Batch) else batch
