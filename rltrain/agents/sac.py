"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018, "Algorithms and Applications").

TQC (Kuznetsov et al., 2020) and CrossQ (Bhatt et al., 2024) differ from it only in their critics.

Actions may also have choices. Those get a temperature of their own, as in Delalleau et al. (2019).
"""

import math
from typing import Annotated, Any, Unpack

import torch
from torch import Tensor, nn

from rltrain.agents.actor_critic import ActorCritic, ActorCriticArguments
from rltrain.agents.parts.squashed_policy import Noise, SquashedPolicy
from rltrain.marks import Fixed, RewardUnits, Shapes
from rltrain.marks.ranges import Finite, Fraction, Positive, PositiveInt
from rltrain.networks.distributions import Choices, SquashedGaussian
from rltrain.networks.features import Features
from rltrain.spaces.actions import Actions
from rltrain.types import Array, Clock, Observation, Sample, Sequences, Update

DRAWS = 4  # With choices, the actor compares this many actions in each state.


class Temperature(nn.Module):
    """That of the choices, if there are any, and then that of the amounts, if there are any."""

    def __init__(self, initial: float, count: int) -> None:
        super().__init__()
        self.log = nn.Parameter(torch.full((count,), math.log(initial)))


class SAC(ActorCritic):
    needs = "finite bounds on its Box actions"
    is_stochastic = True
    policy: SquashedPolicy

    def __init__(
        self,
        *,
        state_dependent_std: Annotated[bool, Shapes],
        initial_std: Annotated[Positive, Shapes],
        min_std: Annotated[Positive, Shapes],
        max_std: Annotated[Positive, Shapes],
        temperature: Annotated[Positive, Fixed.when("learn_temperature"), RewardUnits],
        learn_temperature: Annotated[bool, Fixed],
        target_entropy: Finite | None,
        temperature_lr: Positive | None,
        temperature_clip_norm: Positive | None,
        actor_updates: PositiveInt,
        critic_updates: PositiveInt,
        choice_entropy: Fraction,
        learner: bool = True,
        **common: Unpack[ActorCriticArguments],
    ) -> None:
        super().__init__(learner=learner, **common)
        self.actor_updates = actor_updates
        self.critic_updates = critic_updates
        self.cycle = max(actor_updates, critic_updates)
        actions = self.spaces.actions
        amounts = len(actions.low)
        self.target_entropy = -amounts if target_entropy is None else target_entropy
        self.choice_entropy = choice_entropy
        self.temperature_lr = temperature_lr or self.lr

        choices = Choices(actions.sizes) if actions.sizes else None
        gaussian = SquashedGaussian(
            amounts, state_dependent=state_dependent_std, initial=initial_std, least=min_std, greatest=max_std
        )
        net = self.make_actor(sum(actions.sizes) + gaussian.size)
        self.adopt(SquashedPolicy(self.make_featurizer(), net, self.trunk, gaussian if amounts else None, choices))
        self._amounts = amounts
        self._gumbel = None if choices is None else choices.noise
        if learner:
            trained = nn.ModuleList([net, gaussian] if amounts else [net])
            self.actor_optimizer = self.make_optimizer(trained, self.actor_clip_norm)
        self.keep_average(learner)
        if not learner:
            return
        kinds = [prefix for prefix, present in (("choice_", choices), ("", amounts)) if present]
        self._imitates = common["role"].imitates
        self.temperature = Temperature(temperature, len(kinds)) if learn_temperature else None
        self._first_log_temperature = math.log(temperature)
        if self.temperature is None:
            self.fixed_alpha = nn.Buffer(torch.full((len(kinds),), temperature, device=self.device), persistent=False)
        else:
            self.temperature_optimizer = self.make_optimizer(self.temperature, temperature_clip_norm)
        names = [kind + name for name in ("entropy", "temperature") for kind in kinds]
        self.actor_metrics += tuple(names)
        self._draws = DRAWS if choices else 1

    @staticmethod
    def fits(actions: Actions) -> bool:
        return actions.bounded

    def act(self, obs: Observation[Array], clock: Clock) -> tuple[Array, Array | None]:
        warming_up = clock.steps < clock.warmup_steps
        if warming_up and obs.memory is None:
            return self.exploration.random(obs), None
        noise: tuple[Any, ...] = self._noise(len(obs.leaves[0]))
        if self.exploration.scale != 1:
            noise = tuple(None if part is None else self.exploration.scale * part for part in noise)
        action, *memory = self.explore(obs, noise)
        return self.exploration.random(obs) if warming_up else action, memory[0] if memory else None

    def improve(self, batch: Sample[Array], clock: Clock) -> Update:
        """Of each cycle of updates, the first `critic_updates` train the critics and `actor_updates` the actor."""
        turn = clock.updates % self.cycle
        if turn < self.critic_updates:
            return self.improve_critics(batch, clock, self.tau, and_actor=turn < self.actor_updates)
        return self.improve_actor(batch, clock)

    def actor_inputs(self, count: int, clock: Clock) -> tuple[Noise, float, float]:
        factor = self.lr_factor(clock)
        return self._noise(self._draws * count), self.actor_lr * factor, self.temperature_lr * factor

    def policy_noise(self, count: int, clock: Clock) -> Noise:
        return self._noise(count)

    def inherit(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """After a run with a fixed temperature, a learned one begins at its setting."""
        start = {} if self.temperature is None else self.temperature.state_dict(prefix="temperature.")
        return start | super().inherit(weights)

    def alpha(self) -> Tensor:
        return self.fixed_alpha if self.temperature is None else self.temperature.log.detach().exp()

    def next_action_noise(self, count: int) -> Noise:
        return self._noise(count)

    def next_action(self, features: Features, mask: Tensor | None, noise: Any) -> tuple[Tensor, Tensor]:
        drawn = self.policy.sample(self.policy.net(features), mask, noise)
        return drawn.action, -(self.alpha()[:, None] * torch.stack(drawn.log_probs)).sum(0)  # Equation 3.

    def actor_step(
        self, states: Observation[Tensor] | Sequences[Tensor], noise: Noise, lr: Tensor, temperature_lr: Tensor
    ) -> tuple[Tensor]:
        policy = self.policy
        alpha = self.alpha()
        features, mask = self.actor_states(states)
        outputs = policy.net(features)
        masks = None if mask is None else self._for_each_draw(mask)
        drawn = policy.sample(self._for_each_draw(outputs), masks, noise)
        log_probs = drawn.log_probs
        q = self.judge(tuple(map(self._for_each_draw, features)), drawn.action)
        cost = -q if policy.distribution is None else alpha[-1] * log_probs[-1] - q
        loss = cost.mean()  # Equation 9.
        entropies = [-log_prob.detach().mean() for log_prob in log_probs]
        targets: list[Tensor | float] = [] if policy.distribution is None else [self.target_entropy]
        if policy.choices is not None:
            # No gradient passes through a choice. So favour each draw by how much less it costs than the state's other
            # draws (Kool, van Hoof and Welling, 2019), which needs no list of all combinations of choices.
            costs = cost.detach().view(DRAWS, -1)
            excess = (costs - costs.mean(0)).flatten() * DRAWS / (DRAWS - 1)
            entropy = policy.choices.entropy(policy.split(outputs)[0], mask).mean()
            loss = loss + (excess * log_probs[0]).mean() - alpha[0] * entropy
            entropies[0] = entropy.detach()
            targets.insert(0, self.choice_entropy * policy.choices.greatest_entropy(mask))
        norm = self.actor_optimizer.minimize(loss, lr)
        if self.temperature is not None:  # Equation 18, on log(alpha) so that the step does not shrink with alpha.
            gaps = torch.stack([entropy - target for entropy, target in zip(entropies, targets, strict=True)])
            self.temperature_optimizer.minimize((self.temperature.log * gaps).sum(), temperature_lr)
            if self._imitates:  # That holds the entropy down, so the temperature would rise until it drowned rewards.
                weights = self.temperature_optimizer.weights
                weights.copy_(weights.clamp(max=self._first_log_temperature))
        return (torch.stack([loss, norm, *entropies, *alpha]),)

    def _for_each_draw(self, rows: Tensor) -> Tensor:
        return rows if self._draws == 1 else torch.cat([rows] * self._draws)

    def _noise(self, count: int) -> Noise:
        gumbel = self._gumbel(self.rng, count) if self._gumbel else None
        return gumbel, self.normal(count, self._amounts) if self._amounts else None
