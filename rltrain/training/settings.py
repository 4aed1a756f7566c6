"""What the `trainer` config group builds: budgets, pacing and the periodic work."""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le

from rltrain.errors import UsageError
from rltrain.marks import Budget, Fixed, Incidental, Scores, Shapes, split_marks
from rltrain.marks.ranges import MOST_EPISODES, Count, Finite, Positive, PositiveInt
from rltrain.measures import RETURN
from rltrain.measures.limits import limits_of
from rltrain.types import Clock


@dataclass(frozen=True, kw_only=True)
class Settings:
    total_steps: Annotated[PositiveInt | None, Budget]
    max_updates: Annotated[PositiveInt | None, Budget]
    max_minutes: Annotated[Positive | None, Budget]
    stop_at_return: Annotated[Finite | None, Budget]
    schedule_steps: PositiveInt | None  # Filled in before the trainer is built.
    warmup_steps: Count
    update_every: PositiveInt
    updates_per_round: PositiveInt
    eval_every: Annotated[Count, Incidental]
    eval_episodes: Annotated[Count, Le(MOST_EPISODES), Incidental]
    eval_envs: Annotated[PositiveInt, Incidental]
    eval_max_steps: Annotated[PositiveInt, Scores]
    eval_video: Annotated[bool, Incidental]
    objective: Annotated[str, Scores, Incidental]
    constraints: Annotated[dict[str, Any], Fixed]
    baselines: Annotated[list[str], Incidental]
    sparring: Annotated[Annotated[float, Ge(0), Le(1)], Fixed]
    central_critic: Annotated[bool, Shapes]
    snapshot_every: Annotated[Count, Incidental]
    keep_snapshots: Annotated[PositiveInt, Incidental]
    snapshot_buffer: Annotated[bool, Incidental]
    log_every: Annotated[Count, Incidental]
    histogram_every: Annotated[Count, Incidental]
    trackers: Annotated[list[Any], Incidental]
    threads: Annotated[Annotated[PositiveInt, Le(1024)] | Literal["auto"], Incidental]
    callbacks: list[Any]
    actors: Annotated[Count, Le(10_000), Fixed]
    actor_backend: Annotated[Literal["process", "ray"], Incidental]
    ray_address: Annotated[str | None, Incidental]
    actor_batch_steps: PositiveInt
    publish_every: PositiveInt
    actor_spread: Annotated[float, Ge(1)]
    actor_restarts: Annotated[Count, Incidental]

    def __post_init__(self) -> None:
        budgets = [setting.name for setting in fields(self) if Budget in split_marks(setting.type)[1]]
        if all(getattr(self, name) is None for name in budgets):
            raise UsageError(f"The run would never end. Set one of {', '.join('trainer.' + name for name in budgets)}.")
        if self.actor_backend == "ray" and (not self.actors or self.ray_address in (None, "", "local")):
            raise UsageError(
                "trainer.actor_backend=ray needs trainer.actors above 0, and trainer.ray_address set to HOST:PORT of "
                "a running cluster, or to auto on one of its nodes."
            )
        if self.stop_at_return is not None and not (self.eval_every and self.eval_episodes):
            raise UsageError(
                "trainer.stop_at_return is checked at evaluations. Set trainer.eval_every and trainer.eval_episodes "
                "above 0."
            )
        scored = {"baselines": self.baselines, "objective": self.objective != RETURN}
        for key, is_set in (scored | {"constraints": limits_of(self.constraints)}).items():
            if is_set and not self.eval_episodes:
                raise UsageError(f"trainer.{key} is scored at evaluations. Set trainer.eval_episodes above 0.")

    def spent(self, clock: Clock, seconds: float, evaluation: float | None) -> str | None:
        """The key of a budget that has been reached, if any."""
        if self.total_steps is not None and clock.run_steps >= self.total_steps:
            return "trainer.total_steps"
        if self.max_updates is not None and clock.updates >= self.max_updates:
            return "trainer.max_updates"
        if self.max_minutes is not None and seconds >= 60 * self.max_minutes:
            return "trainer.max_minutes"
        if self.stop_at_return is not None and evaluation is not None and evaluation >= self.stop_at_return:
            return "trainer.stop_at_return"
        return None

    def fraction_spent(self, clock: Clock, seconds: float) -> float | None:
        """Of the budget that is nearest its end; None if there is only a target return."""
        pairs = (clock.run_steps, self.total_steps), (clock.updates, self.max_updates), (seconds / 60, self.max_minutes)
        return max((min(used / budget, 1.0) for used, budget in pairs if budget is not None), default=None)

    def updates_due(self, before: int, after: int) -> int:
        """The updates earned as the steps since warm-up go from `before` to `after`. None is ever owed later."""
        if after <= 0:
            return 0
        earlier = before // self.update_every if before > 0 else 0
        return (after // self.update_every - earlier) * self.updates_per_round
