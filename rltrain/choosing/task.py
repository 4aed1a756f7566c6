"""The facts about an env that choices follow from."""

from typing import NamedTuple

from rltrain.envs import EnvFactory
from rltrain.envs.survey import Survey
from rltrain.envs.trials.goals import has_goals
from rltrain.spaces import Spaces

JOINTS_OF_A_BODY = 3


class Task(NamedTuple):
    spaces: Spaces
    episode_length: int | None  # The time limit, or the step at which the env always ends an episode by itself.
    has_calendar: bool  # It has no time limit, but ends every episode at the same step.
    is_endless: bool  # Random play never reached a final state.
    is_guided: bool  # Most steps of random play had a reward of their own, so rewards lead the way.
    alone: bool  # It must not repeat actions, or its copies cannot run side by side.
    has_goals: bool  # Hindsight can relabel its steps.
    goal_fault: str | None  # Why it cannot, though the observation has goals.

    @property
    def is_body(self) -> bool:
        """It has several joints, and random play never reached a final state."""
        return self.is_endless and self.spaces.actions.dimensions >= JOINTS_OF_A_BODY

    @staticmethod
    def of(survey: Survey, factory: EnvFactory) -> "Task":
        return Task(
            spaces=survey.spaces,
            episode_length=survey.spaces.time_limit or survey.endings.length,
            has_calendar=survey.endings.length is not None,
            is_endless=survey.endings.is_endless,
            is_guided=survey.endings.is_guided,
            alone=factory.restore == "reset" or (survey.company.alone and not factory.vector),
            has_goals=survey.goals is not None,
            goal_fault=survey.goal_fault if has_goals(survey.spaces) else None,
        )
