"""Several simulators, in this process or one subprocess each."""

import contextlib
import subprocess
import sys
from collections.abc import Iterable, Sequence
from multiprocessing import Pipe
from typing import Any

import cloudpickle
import numpy as np

from rltrain.envs.factory import EnvFactory
from rltrain.envs.simulator import BadOutput, Simulator
from rltrain.errors import UsageError, describe
from rltrain.spaces import Spaces
from rltrain.types import Array, Observation

Calls = Iterable[tuple[int, Any]]


class EnvFailure(Exception):
    """An env raised, or returned something unusable. The message completes "Training stopped at step N: ..."."""


def explain(error: Exception) -> str:
    return f"in the env, {error}" if isinstance(error, BadOutput) else f"the env raised {describe(error)}"


class Pool:
    spaces: Spaces

    def call(self, method: str, calls: Calls) -> list[Any]:
        """Call a `Simulator` method for each (lane, argument). An argument of None is left out."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def stack(self, lanes: Sequence[Sequence[Array]], memory: Array | None) -> Observation[Array]:
        """One batch from each lane's parts."""
        parts = [part[None] for part in lanes[0]] if len(lanes) == 1 else [np.array(x) for x in zip(*lanes, strict=True)]
        mask = parts.pop() if self.spaces.mask_source else None
        return Observation(tuple(parts), mask, memory)


def make_pool(factory: EnvFactory, count: int, spaces: Spaces | None = None) -> Pool:
    return (ProcessPool if factory.subprocess else LocalPool)(factory, count, spaces)


class LocalPool(Pool):
    def __init__(self, factory: EnvFactory, count: int, spaces: Spaces | None) -> None:
        self._simulators: list[Simulator] = []
        try:
            for _ in range(count):
                self._simulators.append(Simulator(factory, spaces))
                self.spaces = spaces = self._simulators[0].spaces
        except Exception as error:
            self.close()
            raise error if isinstance(error, UsageError) else EnvFailure(explain(error)) from error

    def call(self, method: str, calls: Calls) -> list[Any]:
        function, simulators = getattr(Simulator, method), self._simulators
        try:
            return [function(simulators[i]) if value is None else function(simulators[i], value) for i, value in calls]
        except Exception as error:
            raise EnvFailure(explain(error)) from error

    def close(self) -> None:
        while self._simulators:
            self._simulators.pop().close()


class ProcessPool(Pool):
    """Workers are in their own sessions, so that Ctrl-C reaches only the trainer, and exit when their pipe closes."""

    def __init__(self, factory: EnvFactory, count: int, spaces: Spaces | None) -> None:
        self._pipes: list[Any] = []
        self._workers: list[subprocess.Popen[bytes]] = []
        try:
            recipe = cloudpickle.dumps((factory, spaces))
            for _ in range(count):
                ours, theirs = Pipe()
                with theirs:
                    command = [sys.executable, "-m", "rltrain.envs.worker", str(theirs.fileno())]
                    self._workers.append(subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True))
                self._pipes.append(ours)
                ours.send((sys.path, recipe))
            self.spaces = [self._receive(lane) for lane in range(count)][0]  # noqa: RUF015 (hear from every worker)
        except BaseException:
            self.close()
            raise

    def call(self, method: str, calls: Calls) -> list[Any]:
        lanes = []
        for lane, value in calls:
            with contextlib.suppress(OSError):  # A dead worker is reported below.
                self._pipes[lane].send((method, () if value is None else (value,)))
            lanes.append(lane)
        return [self._receive(lane) for lane in lanes]

    def close(self) -> None:
        while self._pipes:
            self._pipes.pop().close()
        for worker in self._workers:
            try:
                worker.wait(timeout=5)
            except subprocess.TimeoutExpired:
                worker.kill()
                worker.wait()

    def _receive(self, lane: int) -> Any:
        try:
            result, error, trace = self._pipes[lane].recv()
        except (EOFError, OSError) as gone:
            raise EnvFailure(f"the process of env {lane} died with status {self._workers[lane].wait()}") from gone
        if error is not None:
            error.add_note(f"In the env's process:\n{trace}")
            raise error
        return result
