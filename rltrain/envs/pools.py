"""Several simulators, in this process or one subprocess each."""

import traceback
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rltrain.envs.factory import EnvFactory
from rltrain.envs.simulator import BadOutput, Simulator
from rltrain.errors import UsageError, describe
from rltrain.spaces import Spaces
from rltrain.types import Array, Observation
from rltrain.workers import Worker, WorkerDied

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
        parts = (
            [part[None] for part in lanes[0]] if len(lanes) == 1 else [np.array(x) for x in zip(*lanes, strict=True)]
        )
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
            if isinstance(error, UsageError):
                raise
            raise EnvFailure(explain(error)) from error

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
    def __init__(self, factory: EnvFactory, count: int, spaces: Spaces | None) -> None:
        self._workers: list[Worker] = []
        try:
            self._workers.extend(Worker(_Remote, factory, spaces) for _ in range(count))
            self.spaces = self.call("describe", ((lane, None) for lane in range(count)))[0]
        except BaseException:
            self.close()
            raise

    def call(self, method: str, calls: Calls) -> list[Any]:
        lanes = []
        for lane, value in calls:
            self._workers[lane].send("call", method, value)
            lanes.append(lane)
        return [self._receive(lane) for lane in lanes]

    def close(self) -> None:
        Worker.close_all(self._workers)

    def _receive(self, lane: int) -> Any:
        try:
            result = self._workers[lane].receive()
        except WorkerDied as error:
            raise EnvFailure(f"the process of env {lane} {error}") from error
        if isinstance(result, Exception):
            raise result
        return result


class _Remote:
    """A pool of one, in a worker. It gives its errors back, with their tracebacks as notes."""

    def __init__(self, factory: EnvFactory, spaces: Spaces | None) -> None:
        self._factory, self._spaces = factory, spaces
        self._pool: LocalPool | None = None

    def call(self, method: str, value: Any) -> Any:
        try:
            self._pool = self._pool or LocalPool(self._factory, 1, self._spaces)
            return self._pool.call(method, [(0, value)])[0]
        except (EnvFailure, UsageError) as error:
            error.add_note(f"In the env's process:\n{traceback.format_exc()}")
            return error

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
