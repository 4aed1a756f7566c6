"""What the training loop asks of a buffer."""

from typing import TYPE_CHECKING, Any, ClassVar

from rltrain.errors import UsageError
from rltrain.types import Array, Clock, State, Step

if TYPE_CHECKING:
    from rltrain.kernels.link import Link

LONGEST_ROUND = 256  # The most samples that are drawn before the errors of the first are reported.


class Buffer:
    on_policy: ClassVar[bool] = False

    def add(self, step: Step, first_lane: int = 0) -> None:
        """The step's envs have consecutive lanes."""
        raise NotImplementedError

    def cut_episode(self, lane: int) -> None:
        """End the lane's episode after its latest step, as a truncation."""
        raise NotImplementedError

    def __len__(self) -> int:
        """The number of steps that it holds."""
        raise NotImplementedError

    @property
    def ready(self) -> bool:
        raise NotImplementedError

    def sample(self, clock: Clock) -> Any:
        raise NotImplementedError

    def report(self, errors: Array, samples_ago: int = 0) -> None:
        """Take the agent's errors for the latest sample, or for an earlier one of the same round."""

    def keep_on(self, link: "Link", room: int) -> bool:
        """Keep large observations on that device too, if they fit into `room` bytes. Says whether it does."""
        return False

    def keep_costs(self, limits: int) -> None:
        """Before the first step. From then on, store each step's `cost`."""
        raise UsageError(f"{type(self).__name__} stores no costs, which trainer.constraints needs. Use another buffer.")

    def reprice(self, weights: Array) -> None:
        """From now on, the rewards of samples are less their costs times these."""
        raise NotImplementedError

    def example(self) -> Any:
        """Blank data in the form of a sample."""
        raise NotImplementedError

    def check_pacing(self, warmup_steps: int, update_every: int, updates_per_round: int) -> None:
        """Raise a `UsageError` for trainer settings that do not fit."""

    def scheduled(self, clock: Clock) -> dict[str, float]:
        return {}

    def state_dict(self) -> State:
        """Its arrays are views, valid until the buffer next changes."""
        raise NotImplementedError

    def load_state_dict(self, state: State) -> None:
        raise NotImplementedError
