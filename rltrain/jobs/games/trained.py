"""The policies that a game's run has trained."""

from torch import Tensor

from rltrain.agents import Agent
from rltrain.agents.weights import part_of
from rltrain.games.lineup import Player
from rltrain.games.monitor import VALUE_UNIT
from rltrain.jobs.trained import Trained
from rltrain.spaces import Spaces
from rltrain.spaces.games import Game, Team


class TrainedTeam(Trained):
    """One team, as if it were the run's only agent. Its policy also takes the agent's place, which `spaces` lack."""

    def __init__(self, whole: Trained, game: Game, team: Team) -> None:
        vars(self).update(vars(whole))
        self.spaces = team.spaces
        self.team = team
        self.whole_game = game

    def learner(self, device: str = "cpu") -> tuple[Agent, float]:
        agent, unit = super().learner(device)
        return agent, float(self._tensors().get(VALUE_UNIT, unit))

    @property
    def _agent_spaces(self) -> Spaces:
        return self.team.policy_spaces(self.whole_game.overview)

    def _tensors(self) -> dict[str, Tensor]:
        return part_of(self._weights.tensors(), self.whole_game.prefix(self.team))


def teams_of(trained: Trained) -> list[TrainedTeam]:
    game = trained.game
    return [] if game is None else [TrainedTeam(trained, game, team) for team in game.learners]


def players_of(trained: Trained, always_samples: bool = False) -> dict[int, Player]:
    """By seat."""
    cast: dict[int, Player] = {}
    for own in teams_of(trained):
        actor = own.actor()
        samples = (own.whole_game.samples or always_samples) and actor.is_stochastic
        cast |= dict.fromkeys(own.team.seats, Player(actor, own.team, samples))
    return cast
