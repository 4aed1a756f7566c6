"""The command as a sweep runs it: the same, except that it dies with the process that started it."""

import os
import sys
import threading

from rltrain.cli import main


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # Nothing is ever written to this pipe; it closes when the parent dies.
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    sys.exit(main())
