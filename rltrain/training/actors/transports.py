"""Starting actors and carrying their messages. Each actor has one request at a time, which bounds every queue."""

import contextlib
import logging
import signal
from multiprocessing import connection
from typing import Any

from rltrain.errors import UsageError, describe, needing_extra
from rltrain.system.signals import SIGNALS
from rltrain.system.workers import Worker, WorkerDied
from rltrain.training.actors.actor import Actor, Recipe, Reply, Request


class Transport:
    def start(self, index: int, recipe: Recipe) -> None:
        raise NotImplementedError

    def send(self, index: int, request: Request) -> None:
        raise NotImplementedError

    def receive(self, timeout: float) -> tuple[int, Reply | str] | None:
        """An actor's reply, or how it died. Of several that are ready, the one that was asked first."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError


class Processes(Transport):
    def __init__(self) -> None:
        self._workers: dict[int, Worker] = {}

    def start(self, index: int, recipe: Recipe) -> None:
        if index in self._workers:
            self._workers[index].close()
        self._workers[index] = Worker(Actor, recipe)

    def send(self, index: int, request: Request) -> None:
        self._workers[index] = self._workers.pop(index)
        self._workers[index].send("serve", request)

    def receive(self, timeout: float) -> tuple[int, Reply | str] | None:
        ready = connection.wait([worker.pipe for worker in self._workers.values()], timeout)
        for index, worker in self._workers.items():
            if worker.pipe in ready:
                try:
                    return index, worker.receive()
                except WorkerDied as error:
                    return index, str(error)
        return None

    def close(self) -> None:
        Worker.close_all(self._workers.values())


class RayCluster(Transport):
    """Joins a cluster that is already running. Ray ends the actors if this process dies."""

    def __init__(self, address: str) -> None:
        with needing_extra("ray", "trainer.actor_backend=ray"):
            import ray
        self._ray: Any = ray
        self._actors: dict[int, Any] = {}
        self._pending: dict[Any, int] = {}
        self._joined = not ray.is_initialized()
        if self._joined:
            handlers = {number: signal.getsignal(number) for number in SIGNALS}
            try:
                ray.init(address=address, logging_level=logging.ERROR)
            except Exception as error:
                raise UsageError(
                    f"No Ray cluster answers at trainer.ray_address={address} ({describe(error)})."
                ) from error
            finally:  # Ray installs its own, which would exit without a snapshot.
                for number, handler in handlers.items():
                    with contextlib.suppress(ValueError, TypeError):  # Not in the main thread, or not set from Python.
                        signal.signal(number, handler)

    def start(self, index: int, recipe: Recipe) -> None:
        self._actors[index] = self._ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Actor).remote(recipe)

    def send(self, index: int, request: Request) -> None:
        self._pending[self._actors[index].serve.remote(request)] = index

    def receive(self, timeout: float) -> tuple[int, Reply | str] | None:
        for reference in self._ray.wait(list(self._pending), timeout=timeout)[0]:
            index = self._pending.pop(reference)
            try:
                return index, self._ray.get(reference)
            except self._ray.exceptions.RayError as error:
                self._ray.kill(self._actors[index])
                return index, f"was lost ({describe(error)})"
        return None

    def close(self) -> None:
        for actor in self._actors.values():
            self._ray.kill(actor)
        if self._joined:
            self._ray.shutdown()
