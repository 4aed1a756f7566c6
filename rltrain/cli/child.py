"""The command as a sweep runs it: the same, except that it dies with the process that started it."""

import os
import sys
import threading

from rltrain.cli import main
from rltrain.cli.imports import preload
from rltrain.system.imports import release_own_children


def _exit_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)  # Nothing is ever written to this pipe; it closes when the parent dies.
    os._exit(1)


if __name__ == "__main__":
    release_own_children()
    # On Windows, loading a library hangs while a thread reads standard input. So the pipe is moved away from there.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    preload("rltrain.jobs.running")
    threading.Thread(target=_exit_with_parent, args=(lifeline,), daemon=True).start()
    sys.exit(main())
