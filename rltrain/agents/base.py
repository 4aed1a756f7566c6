"""What all agents share: their settings, their random numbers and the frame of an update."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, TypedDict, Unpack

import numpy as np
import torch
from torch import Tensor, nn

from rltrain.agents.parts.imitation import Pupil
from rltrain.agents.parts.rare_losses import RareLosses
from rltrain.agents.parts.return_scale import ReturnScale
from rltrain.agents.parts.units import Units
from rltrain.agents.policy import Policy
from rltrain.kernels import Kernel
from rltrain.kernels.link import link_to
from rltrain.marks import Fixed, Inherited, RewardUnits, Shapes
from rltrain.marks.ranges import Fraction, NonNegative, Positive, PositiveInt
from rltrain.networks import NetworkSettings
from rltrain.networks.features import Featurizer, Normalize
from rltrain.optimizers import Optimizer, RuleFactory
from rltrain.schedules import Schedule
from rltrain.spaces import Actions, Spaces
from rltrain.types import Array, Clock, Observation, Sampling, Update


class Role(NamedTuple):
    """What the rest of the run means for its agent."""

    exploration_scale: float = 1.0  # Each actor has its own.
    stand_ins: Mapping[int, int] = {}  # With hindsight, the leaf that may take each desired goal's place.
    imitates: bool = False  # Cloning steps alternate with its own updates.


class AgentArguments(TypedDict):
    """What every agent's constructor takes. A subclass passes these on as `**common`."""

    spaces: Spaces
    network: NetworkSettings
    seed: np.random.SeedSequence
    device: torch.device
    role: Role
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
    scale_rewards: Annotated[bool, Shapes]
    normalize_observations: Annotated[Normalize, Shapes]
    forgetting: NonNegative
    average_rare_losses: Annotated[bool, Fixed]
    eval_epsilon: Fraction


class Agent(nn.Module):
    """A subclass calls `adopt` with its policy, and defines `fits`, `act` and `improve`.

    Its tensor work goes through `Kernel` attributes, which the run moves to the chosen backend. If its
    constructor has an argument named `learner`, that is false where the agent will only act, and it should then build
    no optimizer, target or critic. A child module with `training_only = True` is left out of `best/` and `init_from=`.
    """

    needs: ClassVar[str]  # The action spaces that fit, for the error message.
    on_policy: ClassVar[bool] = False
    offline: ClassVar[bool] = False  # It learns from logged data alone, and defines no `act`.
    is_stochastic: ClassVar[bool] = False  # Its policy is a distribution, and `policy_noise` samples from that.
    takes_picks: ClassVar[bool] = False  # Its actions may pick the elements of a set.
    takes_limits: ClassVar[bool] = True  # It goes on learning when the rewards of its samples change.
    value_metrics: tuple[str, ...] = ()  # The metrics that are measured in returns, and so shown in the env's units.
    policy: Policy

    def __init__(self, **common: Unpack[AgentArguments]) -> None:
        super().__init__()
        self.spaces = common["spaces"]
        self.network = common["network"]
        self.device = common["device"]
        self.link = link_to(self.device)
        self.rng = np.random.default_rng(common["seed"])
        self.lr = common["lr"]
        self.lr_factor = Schedule(
            kind=common["lr_schedule"],
            start=1.0,
            end=common["lr_end_fraction"],
            steps=None,
            decay=1.0,
            is_step_size=True,
        )
        self.gamma = common["gamma"]
        self.eval_epsilon = common["eval_epsilon"]
        self.sampling = Sampling(common["batch_size"], n_step=1, gamma=self.gamma)
        self.unrolled_steps = 1  # How many time steps one gradient step runs through.
        self.units = Units(
            reward_clip=common["reward_clip"],
            reward_scale=common["reward_scale"],
            return_scale=ReturnScale(self.gamma) if common["scale_rewards"] else None,
            rare_losses=RareLosses(self.spaces) if common["average_rare_losses"] else None,
            normalize=common["normalize_observations"],
            forgetting=common["forgetting"],
            stand_ins=common["role"].stand_ins,
            lr_factor=self.lr_factor,
            link=self.link,
        )
        self._descent = common["optimizer"], common["clip_norm"], common["clip_value"]

    def __setattr__(self, name: str, value: Any) -> None:
        """torch looks a child module up only after Python has failed to, which takes twenty times as long."""
        super().__setattr__(name, value)
        if name in vars(self).get("_modules", ()):
            vars(self)[name] = value

    # What a subclass must define.

    @staticmethod
    def fits(actions: Actions) -> bool:
        raise NotImplementedError

    def act(self, obs: Observation[Array], clock: Clock) -> tuple[Array, Array | None]:
        """Exploring actions for one observation per env, and the next recurrent state."""
        raise NotImplementedError

    def improve(self, batch: Any, clock: Clock) -> Update:
        raise NotImplementedError

    # What it may define.

    @property
    def pupil(self) -> Pupil:
        return Pupil(self.sampling)

    def scheduled(self, clock: Clock) -> dict[str, float]:
        """The present values of the schedules, for the log."""
        return {"lr": self.lr * self.lr_factor(clock)}

    def predicted_returns(self, batch: Any) -> Tensor | None:
        """The returns that the agent expects for `batch`, for a histogram."""
        return None

    def policy_noise(self, count: int, clock: Clock) -> Any:
        """The noise with which the policy explores in `count` envs."""
        return None

    def noise_for(self, obs: Observation[Array], clock: Clock) -> Any:
        """`policy_noise`, for observations whose sets may have any room."""
        return self.policy_noise(len(obs.leaves[0]), clock)

    def values(self, obs: Observation[Tensor]) -> Tensor | None:
        """The expected returns, in the units that it learns: [B, options] if it has one for each option, or [B]."""
        return None

    def inherit(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Another run's weights, under the names that they have here."""
        return self.policy.inherit(weights)

    def call_kernels(self, obs: Observation[Array], batch: Any) -> None:
        """Call each that training will, on example data."""
        self.act(obs, Clock())
        self.improve(batch, Clock())

    # What it builds with.

    def adopt(self, policy: Policy) -> None:
        self.policy = policy.to(self.device)
        self.explore = Kernel(policy, policy.explore)
        self.units.serve(policy.featurizer)
        self.add_module("moments", self.units.moments)  # As children, they are saved.
        self.add_module("return_scale", self.units.return_scale)
        self.add_module("rare_losses", self.units.rare_losses)

    def make_featurizer(self) -> Featurizer:
        return self.network.featurizer(self.spaces, self.units.normalize)

    def make_optimizer(self, network: nn.Module, clip_norm: float | None = None) -> Optimizer:
        rule, usual_norm, clip_value = self._descent
        return Optimizer(network.to(self.device), rule, clip_norm or usual_norm, clip_value)

    def normal(self, *shape: int) -> Array:
        return self.rng.standard_normal(shape, np.float32)

    def submit(self, kernel: Kernel, names: Sequence[str], *arguments: Any) -> Update:
        """Call a kernel that gives the first few of the metrics `names`, and perhaps each sample's error."""
        values, *errors = kernel.submit(*arguments)
        if self.link.is_direct:
            return Update(dict(zip(names, values.tolist())), *errors)  # noqa: B905 (the keyword is slow)
        metrics: dict[str, float] = {}
        self.link.after(lambda: metrics.update(zip(names, values.tolist(), strict=False)))
        return Update(metrics, *errors)

    # What a run calls.

    def update(self, batch: Any, clock: Clock) -> Update:
        units = self.units
        update = self.improve(units.scaled(batch), clock)
        units.publish()  # Only now, so that the policy stays the same through a whole rollout.
        self.link.after(units.review, update.metrics, self.value_metrics)
        return update

    def get_extra_state(self) -> Tensor:
        """The random generator, as JSON in bytes, so that the whole state is tensors."""
        return torch.tensor(list(json.dumps(self.rng.bit_generator.state).encode().ljust(256)), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        self.rng.bit_generator.state = json.loads(bytes(state.tolist()))
