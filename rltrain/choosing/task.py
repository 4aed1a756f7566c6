"""The facts about an env that choices follow from."""

from typing import NamedTuple

from rltrain.envs import EnvFactory
from rltrain.envs.survey import Survey
from rltrain.envs.trials.episodes import Shape
from rltrain.envs.trials.goals import has_goals
from rltrain.spaces import Spaces, image_layout


class Task(NamedTuple):
    spaces: Spaces
    shape: Shape
    is_hardware: bool
    is_vector: bool
    alone: bool  # It must not repeat actions, or its copies cannot run side by side.
    has_goals: bool  # Hindsight can relabel its steps.
    goal_fault: str | None  # Why it cannot, though the observation has goals.

    @property
    def idles(self) -> bool:
        """Whether the candidate with replay learns from its gain on idling."""
        return self.shape.is_mostly_luck and not (self.is_vector or self.has_goals)

    @property
    def image_sides(self) -> list[int]:
        """The shorter of each image."""
        layouts = [image_layout(leaf, self.spaces.frames, "auto") for leaf in self.spaces.leaves]
        return [min(layout[0][1:]) for layout in layouts if layout]

    @staticmethod
    def of(survey: Survey, factory: EnvFactory) -> "Task":
        return Task(
            spaces=survey.spaces.plain,
            shape=survey.shape,
            is_hardware=factory.restore == "reset",
            is_vector=factory.vector,
            alone=factory.restore == "reset" or (survey.company.alone and not factory.vector),
            has_goals=survey.goals is not None,
            goal_fault=survey.goal_fault if has_goals(survey.spaces) else None,
        )
