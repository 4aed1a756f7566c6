"""What the off-policy actor-critics share: the critics, and taking turns with the actor."""

from typing import Annotated, Any, Unpack

import torch
from torch import Tensor, nn

from rltrain.actions import Actions
from rltrain.agents.base import Agent, AgentArguments
from rltrain.errors import UsageError
from rltrain.kernels import Kernel, to_tensor
from rltrain.marks import Fixed, IfMissing, Shapes
from rltrain.networks import Head, Net
from rltrain.networks.features import Features
from rltrain.optimizers import Target
from rltrain.ranges import Hold, Positive, PositiveFraction, PositiveInt
from rltrain.types import Array, Batch, Clock, Observation, Update


class ActorCriticArguments(AgentArguments):
    head: Annotated[Head, Shapes.of_class]
    twin_critics: Annotated[bool, Shapes]
    n_step: PositiveInt
    tau: PositiveFraction
    actor_hidden: Annotated[list[PositiveInt] | None, Shapes]
    critic_hidden: Annotated[list[PositiveInt] | None, Shapes]
    actor_lr: Positive | None
    critic_lr: Positive | None
    actor_clip_norm: Positive | None
    critic_clip_norm: Positive | None
    random_hold: Annotated[Hold, Fixed, IfMissing(1)]


class Critics(nn.ModuleList):
    def forward(self, features: Features, action: Tensor) -> Tensor:
        """[critics, B, head size]"""
        return torch.stack([net(features, extra=action) for net in self])


class ActionCode(nn.Module):
    """An action as a critic reads it: each choice one-hot, and then the amounts."""

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self.choice_count = len(actions.sizes)
        self.size = sum(actions.sizes) + len(actions.low)
        columns = [(choice, option) for choice, size in enumerate(actions.sizes) for option in range(size)]
        if columns:
            self.choice = nn.Buffer(torch.tensor([choice for choice, _ in columns]), persistent=False)
            self.option = nn.Buffer(torch.tensor([option for _, option in columns]), persistent=False)

    def forward(self, action: Tensor) -> Tensor:
        if not self.choice_count:
            return action
        one_hot = (action.index_select(1, self.choice) == self.option).float()
        return torch.cat([one_hot, action[:, self.choice_count :].float()], 1)


class ActorCritic(Agent):
    """A subclass adopts its policy, and defines `act`, `next_action`, `actor_inputs`, `actor_step` and `improve`."""

    needs = "Box actions with finite bounds"
    value_metrics: tuple[str, ...] = ("q1_mean", "q1_std", "q2_mean", "q2_std", "q_difference")
    actor_metrics: tuple[str, ...] = ("actor_loss", "actor_gradient_norm")
    cycle = 1  # The updates after which the turns of the actor and the critics repeat.

    def __init__(self, *, learner: bool = True, **common: Unpack[ActorCriticArguments]) -> None:
        super().__init__(**common)  # type: ignore[misc] # The base reads only the arguments that it knows.
        if self.network.memory:
            raise UsageError(
                "network.memory works with the DQN family and PPO. Use agent=ppo_lstm, or env.frame_stack."
            )
        self.sampling = self.sampling._replace(n_step=common["n_step"])
        self.head = common["head"].to(self.device)
        self.tau = common["tau"]
        self.dimensions = self.spaces.actions.dimensions
        self.actor_lr = common["actor_lr"] or self.lr
        self.critic_lr = common["critic_lr"] or self.lr
        self.actor_hidden = common["actor_hidden"]
        self.actor_clip_norm = common["actor_clip_norm"]
        self.hold_random_actions(common.get("random_hold", 1))
        if self.head.error_is_a_return:
            self.value_metrics += ("td_error",)
        if learner:
            self._build_critics(common["twin_critics"], common["critic_hidden"], common["critic_clip_norm"])

    def _build_critics(self, twins: bool, hidden: list[int] | None, clip_norm: float | None) -> None:
        shapes = self.make_featurizer().shapes
        self.code = ActionCode(self.spaces.actions).to(self.device)
        self.critics = Critics(
            Net(self.network, shapes, [(self.head.size, 1.0)], hidden=hidden, extra_inputs=self.code.size)
            for _ in range(2 if twins else 1)
        )
        self.critic_optimizer = self.make_optimizer(self.critics, clip_norm)
        self.critic_target = Target(self.critic_optimizer)
        self.learn_critics = Kernel(self, self.critic_step)
        self.learn_actor = Kernel(self, self.actor_step)
        self.learn_both = Kernel(self, self.both_steps)
        names = ["q1_mean", "q1_std"] + (["q2_mean", "q2_std", "q_difference"] if twins else [])
        self._metrics = ("critic_loss", "critic_gradient_norm", "td_error", *names, "edge_mass")

    @staticmethod
    def fits(actions: Actions) -> bool:
        return actions.bounded and not actions.sizes

    def next_action_noise(self, batch: Batch[Array]) -> Any:
        """What `next_action` will get as its `noise`."""
        return self.normal(len(batch.action), self.dimensions)

    def next_action(self, features: Features, noise: Any) -> tuple[Tensor, Tensor | float]:
        """The action to bootstrap from, and a bonus to add to its value."""
        raise NotImplementedError

    def actor_inputs(self, batch: Batch[Array], clock: Clock) -> tuple[Any, ...]:
        """What `actor_step` will get after the observations."""
        raise NotImplementedError

    def actor_step(self, *inputs: Any, **named: Any) -> tuple[Tensor]:
        """Takes the observations and the `actor_inputs`, and gives the `actor_metrics`."""
        raise NotImplementedError

    def improve_critics(self, batch: Batch[Array], clock: Clock, rate: float, and_actor: bool = False) -> Update:
        inputs = batch, self.next_action_noise(batch), self.critic_lr * self.lr_factor(clock), rate
        if not and_actor:
            return self.submit(self.learn_critics, self._metrics, *inputs)
        return self.submit(self.learn_both, self.actor_metrics + self._metrics, inputs, self.actor_inputs(batch, clock))

    def improve_actor(self, batch: Batch[Array], clock: Clock) -> Update:
        return self.submit(self.learn_actor, self.actor_metrics, batch.obs, *self.actor_inputs(batch, clock))

    def call_kernels(self, obs: Observation[Array], batch: Batch[Array]) -> None:
        super().call_kernels(obs, batch)
        self.improve(batch, Clock(updates=self.cycle - 1))

    def both_steps(self, critic_inputs: tuple[Any, ...], actor_inputs: tuple[Any, ...]) -> tuple[Tensor, Tensor]:
        critic_metrics, errors = self.critic_step(*critic_inputs)
        (actor_metrics,) = self.actor_step(critic_inputs[0].obs, *actor_inputs)
        return torch.cat([actor_metrics, critic_metrics]), errors

    def critic_step(self, batch: Batch[Tensor], noise: Any, lr: Tensor, rate: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            next_features = self.policy.featurizer(batch.next_obs.leaves)
            next_action, bonus = self.next_action(next_features, noise)
            targets = self.critic_target(next_features, self.code(next_action))
            # Clipped double Q-learning (Fujimoto et al., 2018): believe the critic that expects less.
            first_is_lower = self.head.value(targets[0]) <= self.head.value(targets[-1])
            target = torch.where(first_is_lower[:, None], targets[0], targets[-1])
            reward = batch.reward + batch.discount * bonus
        outputs = self.critics(self.policy.featurizer(batch.obs.leaves), self.code(batch.action))
        fits = [self.head.fit(own, target, reward, batch.discount) for own in outputs]
        loss = (batch.weight * torch.stack([fit.loss for fit in fits]).sum(0)).mean()
        norm = self.critic_optimizer.minimize(loss, lr)
        self.critic_target.follow(rate)

        error = torch.stack([fit.error for fit in fits]).mean(0)
        q = self.head.value(outputs.detach())
        metrics = [loss, norm, error.mean(), *(x for own in q for x in (own.mean(), own.std(correction=0)))]
        metrics += [(q[0] - q[1]).abs().mean()] if len(q) == 2 else []
        metrics += [] if fits[0].overflow is None else [fits[0].overflow.mean()]
        return torch.stack(metrics), error

    def values(self, obs: Observation[Tensor]) -> Tensor:
        """The lower critic's, for each option of a single choice, or else for the greedy action."""
        features = self.policy.featurizer(obs.leaves)
        greedy, _ = self.policy(obs, None)

        def value(action: Tensor) -> Tensor:
            return self.head.value(self.critics(features, self.code(action))).amin(0)

        if not self.spaces.actions.is_one_choice:
            return value(greedy)
        return torch.stack([value(torch.full_like(greedy, i)) for i in range(self.spaces.actions.sizes[0])], 1)

    def predicted_returns(self, batch: Batch[Array]) -> Tensor:
        features = self.policy.featurizer(tuple(to_tensor(leaf, self.device) for leaf in batch.obs.leaves))
        return self.head.returns(self.critics(features, self.code(to_tensor(batch.action, self.device)))[0])
