"""What `load_policy` gives for a game: one object that plays for any of its agents."""

from typing import Any

import numpy as np

from rltrain.envs.games.open_spiel import View
from rltrain.errors import UsageError, did_you_mean
from rltrain.jobs.games.trained import TrainedTeam, teams_of
from rltrain.jobs.trained import Trained
from rltrain.policies.playing import TrainedPolicy
from rltrain.types import Array, Observation


class AgentPolicy(TrainedPolicy):
    """One agent's, with a memory of its own."""

    def __init__(self, trained: TrainedTeam, seat: int, device: str, seed: int | None) -> None:
        super().__init__(trained, device, seed)
        self.samples = trained.whole_game.samples and self._actor.is_stochastic
        self._team = trained.team
        self._place = trained.team.seats.index(seat)

    def _seen(self, obs: Observation[Array]) -> Observation[Array]:
        return self._team.numbered(obs, np.full(len(obs.leaves[0]), self._place))


class GamePolicy:
    """Its methods are those of a single agent's policy, and also take `agent=`, which is that agent's id in the env.

    In place of an observation they take an OpenSpiel state, which says whose turn it is.
    """

    def __init__(self, trained: Trained, device: str, seed: int | None) -> None:
        assert trained.game is not None
        self._game = trained.game
        self._teams = {seat: own for own in teams_of(trained) for seat in own.team.seats}
        self._device = device
        self._seeds = np.random.SeedSequence(seed).generate_state(len(self._game.roster.agents)).tolist()
        self._policies: dict[int, AgentPolicy] = {}
        self.agents = [self._game.roster.agents[seat] for seat in sorted(self._teams)]  # Those that it can play.
        self._of(self.agents[0])  # Whatever is wrong with the run shows now.

    def reset(self, rows: Any = None, *, agent: Any = None) -> None:
        """Call this at the start of each episode, and with `agent` when that one joins again."""
        for policy in self._policies.values() if agent is None else [self._of(agent)]:
            policy.reset(rows)

    def act(
        self, observation: Any, action_mask: Any = None, *, agent: Any = None, sample: bool | None = None, **bounds: Any
    ) -> Any:
        """Unless `sample` says otherwise, it samples in a contest with hidden information, and is greedy elsewhere."""
        policy, observation = self._for(observation, agent)
        return policy.act(observation, action_mask, sample=policy.samples if sample is None else sample, **bounds)

    def act_batch(
        self,
        observations: Any,
        action_masks: Any = None,
        *,
        agent: Any = None,
        sample: bool | None = None,
        **bounds: Any,
    ) -> Any:
        """For one agent in several copies of the game."""
        policy = self._of(agent)
        return policy.act_batch(
            observations, action_masks, sample=policy.samples if sample is None else sample, **bounds
        )

    def probabilities(self, observation: Any, action_mask: Any = None, *, agent: Any = None, **bounds: Any) -> Array:
        policy, observation = self._for(observation, agent)
        return policy.probabilities(observation, action_mask, **bounds)

    def values(self, observation: Any, action_mask: Any = None, *, agent: Any = None, **bounds: Any) -> Array | float:
        if self._game.overview:
            raise UsageError(
                "This run's critic sees all agents, so one agent's observation has no value. For one that has, train "
                "with trainer.central_critic=false."
            )
        policy, observation = self._for(observation, agent)
        return policy.values(observation, action_mask, **bounds)

    def _for(self, observation: Any, agent: Any) -> tuple[AgentPolicy, Any]:
        if not hasattr(observation, "legal_actions"):
            return self._of(agent), observation
        if (seat := observation.current_player()) < 0:
            raise UsageError("No player has a move in this state. Apply chance's moves yourself, and stop at the end.")
        return self._of(f"player_{seat}"), View(observation.get_game())(observation, seat)

    def _of(self, agent: Any) -> AgentPolicy:
        name = self.agents[0] if agent is None and len(self.agents) == 1 else str(agent)
        if name not in self.agents:
            known = f"It plays {', '.join(self.agents[:20])}."
            if agent is None:
                raise UsageError(
                    f"This is a game's policy, so say whose turn it is, as in agent={self.agents[0]!r}. {known}"
                )
            raise UsageError(f"This run has no policy for the agent {name}.{did_you_mean(name, self.agents)} {known}")
        seat = self._game.roster.agents.index(name)
        if seat not in self._policies:
            self._policies[seat] = AgentPolicy(self._teams[seat], seat, self._device, self._seeds[seat])
        return self._policies[seat]
