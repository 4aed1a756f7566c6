"""An object that lives in a subprocess and is called over a pipe.

loky starts the process. Unlike `multiprocessing`'s spawn, it does not run the user's main script again, so a script
that trains needs no `if __name__ == "__main__"`.
"""

import contextlib
import faulthandler
import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from rltrain.system.imports import release_own_children, safe_children
from rltrain.system.signals import SIGNALS

GRACE_SECONDS = 3.0  # For a worker to close its object, once it has been dismissed or orphaned.
POSIX = os.name == "posix"


class WorkerDied(Exception):
    pass


class Worker:
    """The process ignores the signals that stop a run, and never outlives its parent.

    The object is `make(*arguments)`, and must have a `close` method. Its own methods should catch their errors.
    """

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        from loky.backend.context import LokyContext  # Most runs start no worker.

        context = LokyContext()  # Not by its name, which joblib's copy of loky takes too.
        recipe = cloudpickle.dumps((make, arguments))
        self.pipe, their_pipe = context.Pipe()
        their_lifeline, self._lifeline = context.Pipe(duplex=False)
        self._last_words, their_last_words = context.Pipe(duplex=False)
        theirs = (their_pipe, their_lifeline, their_last_words)
        self.process = context.Process(target=_serve, args=(*theirs, recipe), daemon=False)
        with their_pipe, their_lifeline, their_last_words, safe_children(), _signals_held(), _allowed_children():
            self.process.start()

    def send(self, method: str, *arguments: Any) -> None:
        with contextlib.suppress(OSError):  # `receive` reports a dead worker.
            self.pipe.send((method, arguments))

    def receive(self) -> Any:
        try:
            return self.pipe.recv()
        except (EOFError, OSError) as error:
            self.process.join()
            status = self.process.exitcode
            fate = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"died with status {status}"
            death = WorkerDied(fate)
            if POSIX and self._last_words.poll() and (text := os.read(self._last_words.fileno(), 1 << 16)):
                death.add_note(text.decode(errors="replace"))
            raise death from error

    def kill(self) -> None:
        """With whatever it has started. On Windows any signal ends a process."""
        if POSIX:
            with contextlib.suppress(ProcessLookupError):  # It may not lead a group yet.
                os.killpg(self.process.pid, signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.process.pid, signal.SIGKILL if POSIX else signal.SIGTERM)
        self.process.join()

    def close(self) -> None:
        Worker.close_all([self])

    @staticmethod
    def close_all(workers: Iterable["Worker"]) -> None:
        workers = list(workers)
        for worker in workers:
            worker.pipe.close()
            worker._lifeline.close()
        for worker in workers:
            worker.process.join(2 * GRACE_SECONDS)
            if worker.process.is_alive():  # It is stuck in native code.
                worker.kill()
            worker._last_words.close()


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """A worker starts with the stop signals blocked, so that none can kill it before it has set its handlers."""
    if not POSIX:
        yield
        return
    from multiprocessing import resource_tracker

    from loky.backend import resource_tracker as loky_resource_tracker

    before = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        for tracker in (resource_tracker, loky_resource_tracker):  # loky needs both, and starting one unblocks signals.
            tracker.ensure_running()
            signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def _allowed_children() -> Iterator[None]:
    """A worker of a user's `multiprocessing.Pool` may have no children, lest they be orphaned. Ours cannot be."""
    process = multiprocessing.current_process()
    was_daemon = process.daemon
    process.daemon = False
    try:
        yield
    finally:
        process.daemon = was_daemon


def _serve(pipe: Connection, lifeline: Connection, last_words: Connection, recipe: bytes) -> None:
    release_own_children()
    faulthandler.enable(last_words.fileno() if POSIX else 2)
    # A scheduler signals every process of a job, but workers must last until the trainer has its snapshot.
    for number in SIGNALS:
        signal.signal(number, lambda *_: None)
    if POSIX:
        os.setsid()  # So that Ctrl-C does not reach a simulator that the env starts, either.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
    threading.Thread(target=_exit_with_parent, args=(lifeline,), daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        method, arguments = pipe.recv()  # Before the slow imports, so that the parent is not kept waiting to send it.
        make, make_arguments = pickle.loads(recipe)
        with contextlib.closing(make(*make_arguments)) as target:
            while True:
                pipe.send(getattr(target, method)(*arguments))
                method, arguments = pipe.recv()


def _exit_with_parent(lifeline: Connection) -> None:
    """For an object that is stuck in a call. Nothing is ever sent on this pipe; it only closes."""
    with contextlib.suppress(EOFError, OSError):
        lifeline.recv_bytes()
    time.sleep(GRACE_SECONDS)
    os._exit(1)
