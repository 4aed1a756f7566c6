"""What all agents share: their settings, random numbers, reward shaping and saved state."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Annotated, Any, ClassVar, Literal, TypedDict, Unpack

import numpy as np
import torch
from torch import Tensor, nn

from rltrain.actions import Actions
from rltrain.agents.parts.imitation import cloning_losses
from rltrain.agents.parts.moments import RunningMoments
from rltrain.agents.parts.random_actions import HeldActions
from rltrain.agents.parts.return_scale import ReturnScale
from rltrain.agents.parts.support import SupportWatch
from rltrain.agents.policy import Policy
from rltrain.errors import UsageError
from rltrain.kernels import Kernel, to_array
from rltrain.kernels.link import link_to
from rltrain.kernels.resident import on_host
from rltrain.marks import Fixed, IfMissing, Inherited, RewardUnits, Shapes
from rltrain.networks import Net, NetworkSettings, custom
from rltrain.networks.features import Featurizer, Normalize
from rltrain.optimizers import Optimizer, RuleFactory, Target, TorchRule
from rltrain.ranges import Fraction, NonNegative, Positive, PositiveInt
from rltrain.schedules import Schedule
from rltrain.spaces import Spaces
from rltrain.types import Array, Clock, Observation, Sample, Sampling, Step, Update

REMEMBERED_STEPS = 1000  # With forgetting, the statistics always cover about this many steps or more.


class AgentArguments(TypedDict):
    """What every agent's constructor takes. A subclass passes these on as `**common`."""

    spaces: Spaces
    network: NetworkSettings
    seed: np.random.SeedSequence
    device: torch.device
    lr: Positive
    lr_schedule: Literal["constant", "linear", "cosine"]
    lr_end_fraction: Fraction
    optimizer: Annotated[RuleFactory, Fixed.of_class]
    clip_norm: Positive | None
    clip_value: Positive | None
    gamma: Fraction
    batch_size: PositiveInt
    reward_clip: Annotated[Positive | None, Inherited, RewardUnits]
    reward_scale: Annotated[Positive, Inherited, RewardUnits]
    scale_rewards: Annotated[bool, Shapes, IfMissing(False)]
    normalize_observations: Annotated[Normalize, Shapes]
    forgetting: Annotated[NonNegative, IfMissing(0.0)]
    eval_epsilon: Fraction


class Agent(nn.Module):
    """A subclass calls `adopt` with its policy, and defines `fits`, `act` and `improve`.

    Its tensor work goes through `Kernel` attributes, which the run moves to the chosen backend. If its
    constructor has an argument named `learner`, that is false where the agent will only act, and it should then build
    no optimizer, target or critic. A child module with `training_only = True` is left out of `best/` and `init_from=`.
    """

    needs: ClassVar[str]  # The action spaces that fit, for the error message.
    on_policy: ClassVar[bool] = False
    offline: ClassVar[bool] = False  # It learns from logged data alone, and defines `weighted_losses` and no `act`.
    value_metrics: tuple[str, ...] = ()  # The metrics that are measured in returns, and so shown in the env's units.
    policy: Policy

    def __init__(self, **common: Unpack[AgentArguments]) -> None:
        super().__init__()
        self.spaces = common["spaces"]
        self.network = common["network"]
        self.device = common["device"]
        self.rng = np.random.default_rng(common["seed"])
        self.lr = common["lr"]
        self.lr_factor = Schedule(
            kind=common["lr_schedule"], start=1.0, end=common["lr_end_fraction"], steps=None, decay=1.0
        )
        self.gamma = common["gamma"]
        self.eval_epsilon = common["eval_epsilon"]
        self.reward_clip = common["reward_clip"]
        self.reward_scale = common["reward_scale"]
        self.return_scale = ReturnScale(self.gamma) if common.get("scale_rewards") else None
        self.sampling = Sampling(common["batch_size"], n_step=1, gamma=self.gamma)
        self.exploration_scale = 1.0  # Multiplies epsilon and action noise, so that each actor can have its own.
        self.unrolled_steps = 1  # How many time steps one gradient step runs through.
        self.held_actions: HeldActions | None = None
        self.stand_ins: dict[int, int] = {}  # With hindsight, the leaf that may take each desired goal's place.
        self.data_unit = 1.0  # What a scaled return of 1 would be among the returns that it learns.
        self.imitates = False  # Cloning steps alternate with its own updates.
        self.imitate = Kernel(self, self.imitation_step)
        self._forgetting = common.get("forgetting", 0.0)
        self._rule = common["optimizer"]
        self._clip_norm = common["clip_norm"]
        self._clip_value = common["clip_value"]
        self._normalize = common["normalize_observations"]
        self.link = link_to(self.device)
        self._watch = SupportWatch()
        self._latest: list[tuple[Any, Update]] = []

    def __setattr__(self, name: str, value: Any) -> None:
        """torch looks a child module up only after Python has failed to, which takes twenty times as long."""
        super().__setattr__(name, value)
        if name in vars(self).get("_modules", ()):
            vars(self)[name] = value

    @staticmethod
    def fits(actions: Actions) -> bool:
        raise NotImplementedError

    def act(self, obs: Observation[Array], clock: Clock) -> tuple[Array, Array | None]:
        """Exploring actions for one observation per env, and the next recurrent state."""
        raise NotImplementedError

    def improve(self, batch: Any, clock: Clock) -> Update:
        raise NotImplementedError

    def improve_values(self, batch: Any, clock: Clock) -> None:
        """Learn what a batch of logged steps says of values, while the policy is being cloned."""

    @property
    def policy_optimizer(self) -> Optimizer | None:
        """The one that cloning uses. With None, the agent cannot be cloned."""
        return None

    @property
    def data_sampling(self) -> Sampling:
        """What it asks of logged data."""
        return self.sampling

    def imitation_step(self, batch: Sample[Tensor], lr: Tensor, weight: Tensor) -> tuple[Tensor]:
        assert self.policy_optimizer is not None
        loss = cloning_losses(self.policy, batch, self.data_sampling.burn_in, self.data_unit).mean()
        self.policy_optimizer.minimize(weight * loss, lr)
        return (loss[None],)

    def weighted_losses(self, batch: Sample[Tensor]) -> tuple[Tensor, Tensor]:
        """The policy's loss for each sample of held-out data, and how much that counts."""
        raise NotImplementedError

    def scheduled(self, clock: Clock) -> dict[str, float]:
        """The present values of the schedules, for the log."""
        return {"lr": self.lr * self.lr_factor(clock)}

    def predicted_returns(self, batch: Any) -> Tensor | None:
        """The returns that the agent expects for `batch`, for a histogram."""
        return None

    def policy_noise(self, count: int, clock: Clock) -> Any:
        """The noise with which the policy explores in `count` envs."""
        return None

    def values(self, obs: Observation[Tensor]) -> Tensor | None:
        """The expected returns in units of `value_unit`: [B, options] if it has one for each option, or else [B]."""
        return None

    @property
    def value_unit(self) -> float:
        """What a value of 1 is worth in the env's units."""
        return 1 / self.reward_scale / (1.0 if self.return_scale is None else self.return_scale.factor)

    def sample(self, obs: Observation[Array], clock: Clock) -> tuple[Array, Array | None]:
        """Like `act` after the warm-up, but for any number of envs, and holding nothing from one step to the next."""
        action, memory = self.policy.on_arrays(obs, self.policy_noise(len(obs.leaves[0]), clock))
        return self.spaces.actions.mix(action, self.scheduled(clock).get("epsilon", 0.0), self.rng, obs.mask), memory

    def adopt(self, policy: Policy) -> None:
        self.policy = policy.to(self.device)
        self.explore = Kernel(policy, policy.explore)
        if self._normalize is True and not policy.featurizer.normalize:
            raise UsageError(
                "agent.normalize_observations=true, but this env's observations are all images or categories, "
                "which are never normalized. Set it to false."
            )
        columns = policy.featurizer.column_count
        self.moments = RunningMoments(columns, unit_free=self._normalize == "auto") if columns else None

    def make_featurizer(self) -> Featurizer:
        return self.network.featurizer(self.spaces, self._normalize)

    def make_optimizer(self, network: nn.Module, clip_norm: float | None = None) -> Optimizer:
        return Optimizer(network.to(self.device), self._rule, clip_norm or self._clip_norm, self._clip_value)

    def normal(self, *shape: int) -> Array:
        return self.rng.standard_normal(shape, np.float32)

    def hold_random_actions(self, longest: int) -> None:
        """Make those of `random_actions` last for up to this many steps."""
        self.held_actions = HeldActions(self.spaces.actions, longest) if longest > 1 else None

    def random_actions(self, obs: Observation[Array], chosen: Array | None = None, share: float = 1.0) -> Array:
        """Uniform legal actions: for every env, or in place of this `share` of the `chosen` ones."""
        actions = self.spaces.actions
        count = len(obs.leaves[0])
        if self.held_actions is not None:
            return self.held_actions.mix(actions.blank(count) if chosen is None else chosen, share, self.rng, obs.mask)
        return (
            actions.sample(self.rng, count, obs.mask)
            if chosen is None
            else actions.mix(chosen, share, self.rng, obs.mask)
        )

    def observe(self, step: Step, clock: Clock) -> Step:
        """See a fresh step, and give it back as it should be stored."""
        if self._forgetting:
            age = clock.steps + REMEMBERED_STEPS
            kept = (age / (age + step.count)) ** self._forgetting
            for statistics in (self.moments, self.return_scale):
                if statistics is not None:
                    statistics.fade(kept)
        if self.moments is not None:
            self.measure(step.taken().obs.leaves, at_once=clock.updates == 0)
        if self.reward_clip is not None or self.reward_scale != 1:
            step = step._replace(reward=self.shaped(step.reward))
        if self.return_scale is not None:
            ended = step.ended if step.idle is None else step.ended | step.idle  # That keeps an idle lane at its start.
            self.return_scale.see(step.reward, step.terminated, ended, self.lr_factor(clock))
        return step

    def measure(self, leaves: tuple[Array, ...], at_once: bool) -> None:
        """Add observations to the statistics that normalize them. Unless `at_once`, the next update applies those."""
        if self.moments is None:
            return
        # A goal that never varies in the env would read as 0, but hindsight puts achieved goals in its place.
        relabelled = [tuple(leaves[self.stand_ins.get(i, i)] for i in range(len(leaves)))] if self.stand_ins else []
        for seen in (leaves, *relabelled):
            for rows, first_column in self.policy.featurizer.raw_columns(seen):
                self.moments.add(rows, first_column)
        if at_once:
            self._publish_moments()
            self.link.flush()

    def shaped(self, reward: Array) -> Array:
        """The env's rewards as buffers store them."""
        limit = self.reward_clip or np.inf
        return np.minimum(np.maximum(reward, -limit), limit) * self.reward_scale

    def scaled(self, batch: Any) -> Any:
        """With its rewards as they are learned from."""
        return batch if self.return_scale is None else batch._replace(reward=self.return_scale.rewards(batch.reward))

    def update(self, batch: Any, clock: Clock) -> Update:
        batch = self.scaled(batch)
        update = self.improve(batch, clock)
        self._latest[:] = [(batch, update)]
        self._publish_moments()  # Only now, so that the policy stays the same through a whole rollout.
        self.link.after(self._review, update.metrics)
        return update

    def update_round(self, batches: Sequence[Any], clock: Clock) -> list[Update]:
        """Several updates, with one trip to the device if the agent `can_queue`."""
        clocks = [dataclasses.replace(clock, updates=clock.updates + number) for number in range(len(batches))]
        with self.link.round():
            return list(map(self.update, batches, clocks))

    @property
    def can_queue(self) -> bool:
        """It is on a GPU, and only hands its batches to kernels. A user's class may read a batch or a result itself."""
        is_built_in = all(method.__module__.startswith("rltrain.") for method in (self.improve, self.update))
        return is_built_in and not self.on_policy and not self.link.is_direct

    @property
    def latest_update(self) -> tuple[Any, Update] | None:
        """With its batch, as that was learned from."""
        return next(((on_host(batch), update) for batch, update in self._latest), None)

    def submit(self, kernel: Kernel, names: Sequence[str], *arguments: Any) -> Update:
        """Call a kernel that gives the first few of the metrics `names`, and perhaps each sample's error."""
        values, *errors = kernel.submit(*arguments)
        metrics: dict[str, float] = {}
        self.link.after(lambda: metrics.update(zip(names, values.tolist(), strict=False)))
        return Update(metrics, *errors)

    def rehearse(self, obs: Observation[Array], batch: Any, more: Callable[[], object] = lambda: None) -> list[Kernel]:
        """Call each kernel on example data, so that it knows its shapes, and leave no trace of it.

        With no `batch`, the agent only acts. `more` makes any calls that `call_kernels` does not.
        """
        before = {name: tensor.clone() for name, tensor in self.state_dict().items()}
        if batch is None:
            self.act(obs, Clock())
        else:
            self.call_kernels(obs, batch)
        more()
        self.load_state_dict(before)
        return [value for value in vars(self).values() if isinstance(value, Kernel)]

    def call_kernels(self, obs: Observation[Array], batch: Any) -> None:
        self.act(obs, Clock())
        self.improve(batch, Clock())

    def evaluating(self) -> AbstractContextManager[None]:
        """Turns off any dropout or batch statistics."""
        return custom.evaluating(self)

    @property
    def side_effect(self) -> str | None:
        """What a user's encoder does outside torch, if anything."""
        return next((net.side_effect for net in self.modules() if isinstance(net, Net) and net.side_effect), None)

    @property
    def traceable(self) -> bool:
        return not self.side_effect and not any(isinstance(module, TorchRule) for module in self.modules())

    def histograms(self) -> dict[str, Array]:
        """The weights, and the errors and predicted returns of the latest batch."""
        found = {f"weights/{name}": to_array(p) for name, p in self.named_parameters() if p.requires_grad}
        if latest := self.latest_update:
            batch, update = latest
            with torch.no_grad():
                returns = self.predicted_returns(batch)
            factor = 1.0 if self.return_scale is None else self.return_scale.factor
            if update.errors is not None:
                found["train/td_errors"] = update.errors / (factor if "td_error" in self.value_metrics else 1)
            if returns is not None:
                found["train/value_distribution"] = to_array(returns) / factor
        return found

    def weights(self) -> dict[str, Tensor]:
        """The networks and observation statistics, without what only this run's optimization needs."""
        kept = {name for name, child in self.named_children() if not getattr(child, "training_only", False)}
        return {name: tensor for name, tensor in self.state_dict().items() if name.split(".")[0] in kept}

    def inherit(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Another run's weights, under the names that `weights()` has here."""
        return self.policy.inherit(weights)

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        """Take the tensors that `weights()` names. Targets start equal to their networks."""
        self.load_state_dict(self.state_dict() | {name: weights[name] for name in self.weights()})
        for child in self.children():
            if isinstance(child, Target):
                child.restart()

    def get_extra_state(self) -> Tensor:
        """The random generator, as JSON in bytes, so that the whole state is tensors."""
        return torch.tensor(list(json.dumps(self.rng.bit_generator.state).encode().ljust(256)), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        self.rng.bit_generator.state = json.loads(bytes(state.tolist()))

    def _review(self, metrics: dict[str, float]) -> None:
        if self.return_scale is not None:  # It lets the worst of early play pass the support's edge, on purpose.
            for name in metrics.keys() & self.value_metrics:
                metrics[name] /= self.return_scale.factor
        elif "edge_mass" in metrics:
            self._watch.see(metrics["edge_mass"])

    def _publish_moments(self) -> None:
        if self.moments is not None and (news := self.moments.news()):
            featurizer = self.policy.featurizer
            self.link.assign(featurizer.mean, news[0])
            self.link.assign(featurizer.std, news[1])
