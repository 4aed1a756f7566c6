"""An object that lives in a subprocess and is called over a pipe. Run as a program, this module is that subprocess."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

GRACE_SECONDS = 3.0  # For a worker to close its object, once it has been dismissed or orphaned.


class WorkerDied(Exception):
    pass


class Worker:
    """The process has a session of its own, so Ctrl-C reaches only its parent, and it never outlives that parent.

    The object is `make(*arguments)`, and must have a `close` method. Its own methods should catch their errors.
    """

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        recipe = cloudpickle.dumps((make, arguments))
        self.pipe, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-m", __name__, str(theirs.fileno())]
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, pass_fds=[theirs.fileno()], start_new_session=True
            )
        self.pipe.send((sys.path, recipe))

    def send(self, method: str, *arguments: Any) -> None:
        with contextlib.suppress(OSError):  # `receive` reports a dead worker.
            self.pipe.send((method, arguments))

    def receive(self) -> Any:
        try:
            return self.pipe.recv()
        except (EOFError, OSError) as error:
            status = self.process.wait()
            fate = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"died with status {status}"
            raise WorkerDied(fate) from error

    def close(self) -> None:
        Worker.close_all([self])

    @staticmethod
    def close_all(workers: Iterable["Worker"]) -> None:
        processes = []
        for worker in workers:
            worker.pipe.close()
            assert worker.process.stdin is not None
            worker.process.stdin.close()
            processes.append(worker.process)
        for process in processes:
            try:
                process.wait(2 * GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _exit_with_parent() -> None:
    """For an object that is stuck in a call. Nothing is ever written to this pipe; it only closes."""
    os.read(sys.stdin.fileno(), 1)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


def _serve(pipe: Connection) -> None:
    # A scheduler signals every process of a job, but workers must last until the trainer has its snapshot.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    sys.path[:], recipe = pipe.recv()
    message = pipe.recv()  # Before the slow imports, so that the parent is not kept waiting to send it.
    make, arguments = pickle.loads(recipe)
    with contextlib.closing(make(*arguments)) as target:
        while True:
            pipe.send(getattr(target, message[0])(*message[1]))
            message = pipe.recv()


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
