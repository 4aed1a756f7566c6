"""A game's policies in the form that is exported: one for each team, with more inputs before the agent's own."""

import re
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from rltrain.agents import Policy
from rltrain.jobs.games.trained import TrainedTeam
from rltrain.jobs.trained import Trained
from rltrain.spaces import Leaf, Spaces
from rltrain.spaces.games import NUMBER, Game, Team
from rltrain.types import Observation

RANDOM = "random_numbers"
BELOW_ONE = 1 - 1e-6


class Drawing(Policy):
    """It draws each choice by a number from 0 to 1, and those numbers are its first leaf."""

    def __init__(self, policy: Policy, spaces: Spaces) -> None:
        super().__init__(policy.featurizer)
        self.policy = policy
        self.memory_size = policy.memory_size
        self._sizes = list(spaces.actions.sizes)
        self._pick = spaces.picked[1] if spaces.picked else None

    def forward(self, obs: Observation[Tensor], noise: Tensor | None) -> tuple[Tensor, Tensor | None]:
        numbers, *leaves = obs.leaves
        obs = obs._replace(leaves=tuple(leaves))
        greedy, memory = self.policy(obs, None)
        chances = self.policy.probabilities(obs)
        assert chances is not None
        drawn = []
        sizes = list(self._sizes)
        if self._pick is not None:
            sizes[self._pick] += chances.shape[1] - sum(self._sizes)
        for choice, own in enumerate(chances.split(sizes, -1)):
            sums = own.cumsum(-1)
            point = numbers[:, choice, None].clamp(0.0, BELOW_ONE) * sums[:, -1:]
            drawn.append((sums <= point).float().sum(-1, keepdim=True).to(greedy.dtype))
        return torch.cat([*drawn, greedy[:, len(drawn) :]] if greedy.shape[1] > len(drawn) else drawn, -1), memory


class ExportedTeam(TrainedTeam):
    def __init__(self, whole: Trained, game: Game, team: Team) -> None:
        super().__init__(whole, game, team)
        actor = self.actor()
        self._policy = actor.policy
        self.spaces = team.policy_spaces()
        actions = team.spaces.actions
        self.notes = []
        if len(team.seats) > 1:
            numbers = ", ".join(f"{place} for {game.roster.agents[seat]}" for place, seat in enumerate(team.seats))
            self.notes.append(f"{NUMBER} is {numbers}.")
        if game.samples and actor.is_stochastic and actions.sizes:
            self._policy = Drawing(actor.policy, team.spaces)
            leaf = Leaf((RANDOM,), (len(actions.sizes),), "float32")
            self.spaces = replace(self.spaces, leaves=(leaf, *self.spaces.leaves))
            self.notes.append(f"It samples its choices. Fill {RANDOM} anew for each call, uniformly from 0 to 1.")
        if game.samples and actor.is_stochastic and actions.low:
            self.notes.append("Its continuous actions are the means of those that the trained policy samples.")

    def policy(self, device: str = "cpu") -> Policy:
        return self._policy

    def path(self, output: Path) -> Path:
        """With several teams, its name is added."""
        name = re.sub(r"\W", "_", self.team.name, flags=re.ASCII)
        return output if len(self.whole_game.learners) == 1 else output.with_stem(f"{output.stem}_{name}")
