"""Turning signals into a request to stop after the present step."""

import contextlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, Self

from rltrain.errors import Interrupted

NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
SIGNALS = [getattr(signal, name) for name in NAMES if hasattr(signal, name)]
SHOW_CURSOR = b"\x1b[?25h\n"
PATIENCE_SECONDS = 1.0


class Signals:
    """Until `defer` is called there is nothing to save, so a signal raises at once."""

    def __init__(self) -> None:
        self.received: int | None = None  # The first.
        self.all_received: set[int] = set()
        self._deferring = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            numbers = [number for number in SIGNALS if not _under_nohup(number)]
            self._previous = {number: signal.signal(number, self._handle) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def defer(self) -> None:
        self._deferring = True

    @contextlib.contextmanager
    def when_slow(self, tell: Callable[[str], None]) -> Iterator[None]:
        """Call `tell` with a signal's name if the block has not ended soon after it.

        A thread listens, since Python runs no handler while a simulator is in native code.
        """
        if not self._previous:
            yield
            return
        heard, wakeup = socket.socketpair()
        wakeup.setblocking(False)
        listener = threading.Thread(target=self._listen, args=(heard, tell), daemon=True)
        listener.start()
        before = signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
        try:
            yield
        finally:
            signal.set_wakeup_fd(before)
            wakeup.shutdown(socket.SHUT_WR)  # Closing would not do: a process that the env forked has a copy.
            listener.join()
            wakeup.close()
            heard.close()

    def _listen(self, heard: socket.socket, tell: Callable[[str], None]) -> None:
        first = None
        while True:
            try:
                if not (data := heard.recv(1)):
                    return
            except TimeoutError:
                heard.settimeout(None)
                tell(signal.Signals(first or 0).name)
                continue
            if first is None and data[0] in self._previous:
                first = data[0]
                heard.settimeout(PATIENCE_SECONDS)
            elif first is not None and data[0] == signal.SIGINT and heard.gettimeout() is None and _may_quit():
                _quit(signal.SIGINT)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self.all_received.add(number)
        if self.received is None:
            self.received = number
            if not self._deferring:
                raise Interrupted(number)
        elif number == signal.SIGINT:  # Schedulers repeat the other signals, which must not do this.
            if _may_quit():
                _quit(number)
            raise Interrupted(number)


def _under_nohup(number: int) -> bool:
    return signal.Signals(number).name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN


def _may_quit() -> bool:
    """A notebook's process holds the user's other work too."""
    return "ipykernel" not in sys.modules


def _quit(number: int) -> None:
    """No worse than SIGKILL."""
    if sys.stdout.isatty():
        os.write(sys.stdout.fileno(), SHOW_CURSOR)
    os._exit(128 + number)
