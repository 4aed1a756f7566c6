"""The program of an env's subprocess: it serves one simulator over a pipe until the trainer goes away."""

import contextlib
import pickle
import signal
import sys
import traceback
from multiprocessing.connection import Connection

from rltrain.envs.pools import EnvFailure, explain
from rltrain.envs.simulator import Simulator
from rltrain.errors import UsageError


def serve(pipe: Connection) -> None:
    # A scheduler signals every process of a job; the env must last until the trainer has its snapshot.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    sys.path[:], recipe = pipe.recv()
    simulator, method, arguments = None, "describe", ()
    with contextlib.ExitStack() as stack:
        while True:
            try:
                if simulator is None:
                    simulator = stack.enter_context(contextlib.closing(Simulator(*pickle.loads(recipe))))
                reply: tuple[object, ...] = getattr(simulator, method)(*arguments), None, None
            except Exception as error:
                sent = UsageError(str(error)) if isinstance(error, UsageError) else EnvFailure(explain(error))
                reply = None, sent, traceback.format_exc()
            pipe.send(reply)
            method, arguments = pipe.recv()


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
