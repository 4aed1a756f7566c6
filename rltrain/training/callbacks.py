"""Users' hooks into the loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rltrain.agents import Agent
from rltrain.errors import UsageError, describe_with_place
from rltrain.types import Clock, State, Stateful, Step

HOOKS = ("on_start", "on_step", "on_update", "on_evaluation", "on_end")


@dataclass
class Run:
    """What a callback sees."""

    agent: Agent
    _clock: Clock
    _write: Callable[[dict[str, float], int], None] = lambda scalars, step: None
    run_dir: Path = Path()
    config: dict[str, Any] = field(default_factory=dict)  # A copy of config.yaml.
    status: str = "running"
    step: Step | None = None  # The latest step of every env.
    infos: Sequence[dict[str, Any] | None] = ()  # The `info` that each env gave with that step.
    metrics: dict[str, float] = field(default_factory=dict)  # The latest value of each training metric.
    returns: list[float] = field(default_factory=list)  # Those of the latest evaluation.
    evaluation_metrics: dict[str, float] = field(default_factory=dict)  # Its mean of each metric in `info`.
    return_mean: float | None = None
    stopping: bool = False
    teams: dict[str, Agent] = field(default_factory=dict)  # In a game, the agent of each team that learns.

    @property
    def steps(self) -> int:
        return self._clock.run_steps

    @property
    def updates(self) -> int:
        return self._clock.run_counters()["updates"]

    @property
    def episodes(self) -> int:
        return self._clock.run_counters()["episodes"]

    def evaluated(self, returns: list[float], metrics: dict[str, float]) -> None:
        self.returns = returns
        self.evaluation_metrics = metrics
        self.return_mean = float(np.mean(returns)) if returns else None

    def stop(self) -> None:
        """Finish the run after this step, with a final evaluation and snapshot."""
        self.stopping = True

    def log(self, name: str, value: float) -> None:
        """Write a scalar to TensorBoard at the present step."""
        self._write({name: float(value)}, self.steps)


class Callback:
    """Override any of these. Add `state_dict` and `load_state_dict` to be saved in snapshots."""

    def on_start(self, run: Run) -> None:
        """Before the first step, and again after each resume and for each candidate of `agent=auto`."""

    def on_step(self, run: Run) -> None:
        """After all envs have stepped once."""

    def on_update(self, run: Run) -> None: ...

    def on_evaluation(self, run: Run) -> None: ...

    def on_end(self, run: Run) -> None:
        """`run.status` is finished, interrupted or failed."""


class Callbacks:
    def __init__(self, callbacks: Sequence[Any]) -> None:
        for callback in callbacks:
            if isinstance(callback, type):
                raise UsageError(f"A callback must be an object, not a class. Write {callback.__name__}().")
            if not any(hasattr(callback, hook) for hook in HOOKS):
                raise UsageError(
                    f"Each callback, given as an object or by a _target_ in trainer.callbacks, needs one of the "
                    f"methods {', '.join(HOOKS)}; {callback!r} has none."
                )
        self._hooks = {hook: [getattr(c, hook) for c in callbacks if hasattr(c, hook)] for hook in HOOKS}
        self.follows_updates = bool(self._hooks["on_update"])
        self.afterwards: Callable[[], None] | None = None  # It is called after each.
        self._stateful = [callback for callback in callbacks if isinstance(callback, Stateful)]

    def call(self, hook: str, run: Run) -> None:
        for function in self._hooks[hook]:
            function(run)
            if self.afterwards is not None:
                self.afterwards()

    def state_dict(self) -> State:
        return {"states": [[type(callback).__name__, callback.state_dict()] for callback in self._stateful]}

    def load_state_dict(self, state: State) -> None:
        """Matched by class name and order, since a resumed run may have gained or lost callbacks."""
        names = [name for name, _ in state["states"]]
        states = [saved for _, saved in state["states"]]
        for callback in self._stateful:
            if (name := type(callback).__name__) in names:
                try:
                    callback.load_state_dict(states.pop(names.index(name)))
                except Exception as error:
                    raise UsageError(
                        f"The callback {name} could not load its saved state ({describe_with_place(error)}). "
                        "Mend its load_state_dict, or resume with trainer.callbacks=[]."
                    ) from error
                names.remove(name)
