import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from rltrain.system.signals import SIGNALS
from rltrain.system.workers import Worker, WorkerDied

SCRIPT = """
import multiprocessing, sys, time
from rltrain.system.workers import Worker

class Sleeper:
    def sleep(self, seconds):
        print("asleep", flush=True)
        time.sleep(seconds)
        return seconds
    def close(self):
        pass

def ask(seconds):
    worker = Worker(Sleeper)
    worker.send("sleep", seconds)
    print(worker.receive(), flush=True)
    worker.close()

print("main", flush=True)
"""


def script(last_line):
    Path("script.py").write_text(SCRIPT + last_line)
    return subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("line", ["ask(0)", "multiprocessing.get_context('fork').Pool(1).apply(ask, [0])"])
def test_a_script_with_no_main_guard_runs_once_even_from_a_pool(line):
    with script(line) as process:
        assert process.communicate(timeout=60)[0].split() == ["main", "asleep", "0"]


def test_a_worker_that_is_stuck_in_a_call_does_not_outlive_its_parent():
    with script("ask(1000)") as parent:
        assert [parent.stdout.readline() for _ in range(2)] == ["main\n", "asleep\n"]
        parent.kill()
        parent.communicate(timeout=60)  # The worker shares its output, which therefore ends only when it does.


def test_no_stop_signal_ends_a_worker_even_as_it_starts():
    with closing(Worker(open, os.devnull)) as worker:
        for _ in range(2):
            for number in SIGNALS:
                os.kill(worker.process.pid, number)
            worker.send("read")
            assert worker.receive() == ""
        os.kill(worker.process.pid, signal.SIGKILL)
        with pytest.raises(WorkerDied, match="was killed by SIGKILL"):
            worker.receive()
    assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
