"""Turning signals into a request to stop after the present step."""

import os
import signal
import sys
import threading
from types import FrameType
from typing import Any, Self

from rltrain.errors import Interrupted

SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)]
SHOW_CURSOR = b"\x1b[?25h\n"


class Signals:
    """Until `defer` is called there is nothing to save, so a signal raises at once."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._deferring = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._handle) for number in SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def defer(self) -> None:
        self._deferring = True

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received = number
            if not self._deferring:
                raise Interrupted(number)
        elif number == signal.SIGINT:  # No worse than SIGKILL. Schedulers repeat the others, which must not do this.
            if sys.stdout.isatty():
                os.write(sys.stdout.fileno(), SHOW_CURSOR)
            os._exit(128 + number)
