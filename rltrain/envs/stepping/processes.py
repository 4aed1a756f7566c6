"""Separate envs that live in worker processes. Their observations come back through shared memory."""

import contextlib
import pickle
import time
import traceback
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import loky
import numpy as np

from rltrain.envs.failures import EnvFailure, Hung
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.stepping.batch import Episodes
from rltrain.envs.stepping.local import LocalPool
from rltrain.envs.stepping.separate import Calls, SeparateEnvs, SomeFailed
from rltrain.errors import UsageError
from rltrain.randomness import generators, seeds
from rltrain.spaces import Spaces
from rltrain.system.workers import Worker, WorkerDied
from rltrain.types import Array


def worker_count(factory: EnvFactory, count: int) -> int:
    """A user's simulator may need a process to itself, or spend its time waiting. Gymnasium's envs only compute."""
    if factory.workers != "auto":
        return min(factory.workers, count)
    return min(loky.cpu_count(), count) if factory.is_stock and factory.step_timeout is None else count


class ProcessPool(SeparateEnvs):
    """With W workers, worker w has the lanes w, w + W, w + 2W and so on."""

    def __init__(self, factory: EnvFactory, count: int, episodes: Episodes, spaces: Spaces | None) -> None:
        super().__init__(factory, count, episodes)
        self._given_spaces = spaces
        self._width = worker_count(factory, count)
        self._workers: dict[int, Worker] = {}
        self._boards: dict[int, _Board] = {}
        self._orphans: set[int] = set()  # The lanes whose episodes went with a worker that another lane replaced.

    def open(self) -> None:
        try:
            self._launch(list(range(self._width)))
        except BaseException:
            self.close()
            raise

    def rebuild(self, lane: int) -> None:
        number = lane % self._width
        if len(self._lanes(number)) > 1 and self._workers[number].process.is_alive():
            if failure := self._attempt("rebuild", {lane: None})[lane]:
                raise failure
        else:
            self._workers[number].close()
            self._launch([number])
            self._orphans.update(self._lanes(number))

    def call(self, method: str, calls: Calls) -> list[Any]:
        values = dict(calls)
        results: dict[int, Any] = {}
        if self._orphans and method == "step":
            results = {lane: EnvFailure(f"env {lane} was lost with its process") for lane in self._orphans}
        elif method in ("reset", "restore"):
            self._orphans -= values.keys()
        shares: dict[int, dict[int, Any]] = {}
        for lane, value in values.items():
            if lane not in results:
                shares.setdefault(lane % self._width, {})[lane] = value
        for number, share in shares.items():
            self._workers[number].send("call", method, [(lane // self._width, x) for lane, x in share.items()])
        start = time.monotonic()
        for number, share in shares.items():
            results.update(zip(share, self._receive(number, method, share, start), strict=True))
        ordered = [results[lane] for lane in values]
        for result in ordered:
            if isinstance(result, UsageError):
                raise result
        if any(isinstance(result, EnvFailure) for result in ordered):
            raise SomeFailed(ordered)
        return ordered

    def close(self) -> None:
        Worker.close_all(self._workers.values())
        self._workers = {}
        self._boards = {}

    def _lanes(self, number: int) -> range:
        return range(number, self.count, self._width)

    def _launch(self, numbers: list[int]) -> None:
        """A worker's first lane has the worker's number."""
        plan = self._plan
        for number in numbers:
            seed = seeds.integer(plan.seed, seeds.Stream.WORKERS, plan.stream, number)
            recipe = self._factory, len(self._lanes(number)), self._given_spaces, plan.keep_info, seed
            try:
                self._workers[number] = Worker(_Remote, *recipe)
            except (TypeError, pickle.PicklingError) as error:
                raise UsageError(
                    f"env.subprocess=true must send the env's maker to another process, and cannot ({error}). Make "
                    "that object inside the env's constructor, or set env.subprocess=false."
                ) from error
        for result in self._attempt("describe", dict.fromkeys(numbers)).values():
            if isinstance(result, EnvFailure):
                raise result
            self.spaces, self.traits = result
        self._given_spaces = self.spaces
        for number in numbers:
            self._boards[number] = board = _Board(self.spaces, len(self._lanes(number)))
            try:
                self._attempt("share", {number: board.memory.name})
            finally:
                board.memory.unlink()  # It lasts while it is mapped, and so no kill can leave it behind.

    def _receive(self, number: int, method: str, share: dict[int, Any], start: float) -> list[Any]:
        worker = self._workers[number]
        envs = f"{'envs' if len(share) > 1 else 'env'} {', '.join(map(str, share))}"
        timeout = self._factory.step_timeout
        if timeout is not None and method not in ("describe", "rebuild"):  # Making the env may take any time.
            calls = sum(1 + _further_calls(method, value) for value in share.values())
            if not worker.pipe.poll(max(start + timeout * calls - time.monotonic(), 0)):
                worker.kill()
                return [Hung(f"{envs} did not answer within env.step_timeout={timeout:g} seconds")] * len(share)
        try:
            results = worker.receive()
        except WorkerDied as error:
            failure = EnvFailure(f"the process of {envs} {error}")
            failure.__cause__ = error
            return [failure] * len(share)
        if method == "step":
            parts = [part.copy() for part in self._boards[number].parts()]
            for place, lane in enumerate(share):
                if not isinstance(results[place], Exception):
                    results[place] = results[place]._replace(parts=[part[lane // self._width, ...] for part in parts])
        return results


def _further_calls(method: str, value: Any) -> int:
    """Of the env's step and reset."""
    return (
        len(value["actions"]) if method == "restore" else value if method == "pass_over" else method == "carries_over"
    )


class _Board:
    """Shared memory for the latest observations of a worker's envs."""

    def __init__(self, spaces: Spaces, count: int, name: str | None = None) -> None:
        self._dtype = np.dtype([("", part.dtype, part.shape) for part in spaces.blank(count).parts()], align=True)
        self.memory = SharedMemory(name, create=name is None, size=self._dtype.itemsize)

    def parts(self) -> list[Array]:
        """The memory cannot be closed while these are kept."""
        record: Array = np.ndarray((), self._dtype, self.memory.buf)
        return [record[name] for name in self._dtype.names or ()]


class _Remote:
    """A pool in a worker. It gives its errors back, with their tracebacks as notes."""

    def __init__(self, factory: EnvFactory, count: int, spaces: Spaces | None, keep_info: bool, seed: int) -> None:
        # The parent keeps the episodes, and sends their seeds.
        self._pool = LocalPool(factory, count, Episodes(seed=0, keep_info=keep_info), spaces)
        self._factory = factory
        self._seed = seed
        self._opened: contextlib.ExitStack | None = None

    def call(self, method: str, calls: list[tuple[int, Any]]) -> list[Any]:
        try:
            results = self._call(method, calls)
        except (SomeFailed, EnvFailure, UsageError) as error:
            results = error.results if isinstance(error, SomeFailed) else [error] * len(calls)
        board = self._board.parts() if method == "step" else None
        for place, ((row, _), result) in enumerate(zip(calls, results, strict=True)):
            if isinstance(result, Exception):
                result.add_note(f"In the env's process:\n{''.join(traceback.format_exception(result))}")
            elif board is not None:
                for column, part in zip(board, result.parts, strict=True):
                    column[row] = part
                info = result.info and {key: item for key, item in result.info.items() if _can_be_sent(item)}
                results[place] = result._replace(parts=None, info=info)
        return results

    def close(self) -> None:
        self._pool.close()

    def _call(self, method: str, calls: list[tuple[int, Any]]) -> list[Any]:
        if self._opened is None:
            self._factory.import_code()  # First, since it may bring in torch and so its generator.
            self._opened = contextlib.ExitStack()
            self._opened.enter_context(generators.seeded(self._seed))
            self._pool.open()
        if method == "share":
            self._board = _Board(self._pool.spaces, self._pool.count, calls[0][1])
        elif method == "rebuild":
            self._pool.rebuild(calls[0][0])
        else:
            return self._pool.call(method, calls)
        return [None]


def _can_be_sent(value: Any) -> bool:
    try:
        pickle.dumps(value)
    except Exception:
        return False
    return True
