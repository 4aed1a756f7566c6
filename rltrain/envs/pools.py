"""The two places where separate envs can live: in this process, or each in a subprocess."""

import traceback
from typing import Any

from rltrain.envs.batch import EnvBatch, EnvFailure, Episodes
from rltrain.envs.factory import EnvFactory
from rltrain.envs.separate import Calls, SeparateEnvs
from rltrain.envs.simulator import BadOutput, Simulator
from rltrain.errors import UsageError, describe
from rltrain.spaces import Spaces
from rltrain.system.workers import Worker, WorkerDied


def make_batch(factory: EnvFactory, count: int, episodes: Episodes, spaces: Spaces | None = None) -> EnvBatch:
    """With no `spaces`, they are read from the first env."""
    return (ProcessPool if factory.subprocess else LocalPool)(factory, count, episodes, spaces)


class LocalPool(SeparateEnvs):
    def __init__(self, factory: EnvFactory, count: int, episodes: Episodes, spaces: Spaces | None) -> None:
        super().__init__(factory, count, episodes)
        self._simulators: list[Simulator] = []
        try:
            for _ in range(count):
                self._simulators.append(Simulator(factory, spaces))
                self.spaces = spaces = self._simulators[0].spaces
        except Exception as error:
            self.close()
            if isinstance(error, UsageError):
                raise
            raise _failure(error) from error

    def call(self, method: str, calls: Calls) -> list[Any]:
        function = getattr(Simulator, method)
        simulators = self._simulators
        try:
            return [function(simulators[i]) if value is None else function(simulators[i], value) for i, value in calls]
        except Exception as error:
            raise _failure(error) from error

    def close(self) -> None:
        while self._simulators:
            self._simulators.pop().close()


class ProcessPool(SeparateEnvs):
    def __init__(self, factory: EnvFactory, count: int, episodes: Episodes, spaces: Spaces | None) -> None:
        super().__init__(factory, count, episodes)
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
        self._factory = factory
        self._spaces = spaces
        self._pool: LocalPool | None = None

    def call(self, method: str, value: Any) -> Any:
        try:
            # The parent keeps the episodes, and sends their seeds.
            self._pool = self._pool or LocalPool(self._factory, 1, Episodes(seed=0), self._spaces)
            return self._pool.call(method, [(0, value)])[0]
        except (EnvFailure, UsageError) as error:
            error.add_note(f"In the env's process:\n{traceback.format_exc()}")
            return error

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()


def _failure(error: Exception) -> EnvFailure:
    return EnvFailure(f"in the env, {error}" if isinstance(error, BadOutput) else f"the env raised {describe(error)}")
