"""What file systems, schedulers and containers do."""

import errno
import fcntl
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import Timeout

import rltrain
from rltrain.jobs.job import Job
from rltrain.sweeps import launching, process
from rltrain.system import locks
from rltrain.system.signals import Signals
from tests.helpers import ROOT, tiny, write


def refusing(number):
    def call(*_):
        raise OSError(number, os.strerror(number))

    return call


def test_without_flock_a_lock_excludes_others_but_not_once_its_owner_is_gone(monkeypatch):
    monkeypatch.setattr(fcntl, "flock", refusing(errno.ENOSYS))
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1.0)
    with locks.locked(Path("lock")):
        marker = Path("lock-lease").read_text()
        with pytest.raises(Timeout), locks.locked(Path("lock"), 0.1):
            pass
    assert os.uname().nodename in marker
    Path("lock-lease").write_text(marker.replace(os.uname().nodename, "a-dead-node"))
    with locks.locked(Path("lock"), 0.5):
        assert "a-dead-node" not in Path("lock-lease").read_text()


def test_a_file_system_that_cannot_sync_a_directory(monkeypatch):
    fsync = os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda fd: (refusing(errno.EINVAL) if stat.S_ISDIR(os.fstat(fd).st_mode) else fsync)(fd)
    )
    assert rltrain.train(*tiny()).summary["status"] == "finished"


def test_nohup_is_respected():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with Signals() as signals:
        signal.raise_signal(signal.SIGHUP)
    signal.signal(signal.SIGHUP, before)
    assert signals.received is None


def test_a_request_to_requeue_that_follows_sigterm_is_passed_on(monkeypatch, tmp_path):
    def run(self, job, signals):
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGUSR2)
        return process.Exit(143)

    heard = []
    monkeypatch.setenv("SUBMITIT_EXECUTOR", "slurm")
    monkeypatch.setattr(process.Task, "_run", run)
    before = signal.signal(signal.SIGUSR2, lambda number, _: heard.append(number))
    task = process.Task([Job((), (), tmp_path / "job")], [], tmp_path / "stop", parallel=True, sweep_pid=None)
    task(type("Config", (), {"job": 0}))
    signal.signal(signal.SIGUSR2, before)
    assert heard == [signal.SIGUSR2]


def test_one_lost_submitit_job_fails_alone(monkeypatch, capsys):
    submitit = pytest.importorskip("submitit")
    from rltrain.cli import main

    class Submitted(submitit.Job):
        def __init__(self, number):
            self._job_id = str(number)

        def __del__(self):
            pass

    def results(job):
        if job.job_id == "0":
            raise submitit.core.utils.UncompletedJobError("the node failed")
        return [launching.JobReturn(status=launching.JobStatus.COMPLETED, _return_value=process.Exit(0))]

    monkeypatch.setattr(submitit.Job, "results", results)
    monkeypatch.setattr(submitit.AutoExecutor, "map_array", lambda *_: [Submitted(n) for n in range(3)])
    assert main(["-m", *tiny(), "seed=1,2,3", "hydra/launcher=submitit_local"]) == 1
    assert "1 of 3 jobs failed:\n  seed=1: The scheduler lost job 0" in capsys.readouterr().err


@pytest.mark.parametrize(("status", "requeued"), [(0, False), (1, False), (128 + signal.SIGUSR1, True)])
def test_the_batch_script_requeues_at_the_time_limit_alone(status, requeued, tmp_path):
    write("srun", f"#!/bin/sh\nexit {status}")
    write("scontrol", '#!/bin/sh\necho "$@" > asked')
    for name in ("srun", "scontrol"):
        Path(name).chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    done = subprocess.run(["bash", ROOT / "docs/examples/job.sbatch"], env=variables)
    assert done.returncode == (0 if requeued else status)
    assert (Path("asked").read_text() if Path("asked").exists() else "") == "requeue 7\n" * requeued


def test_numba_does_without_a_cache():
    program = "import rltrain.buffers.windows"
    variables = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}  # It finds no place for a file.
    assert subprocess.run([sys.executable, "-c", program], env=variables).returncode == 0
    program = "import numba, rltrain.text.escapes; numba.njit(cache=True)(rltrain.text.escapes.printable)"
    assert subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True).returncode == 1


def test_an_early_ctrl_c_leaves_no_traceback():
    program = """if True:
        import signal, sys
        sys.addaudithook(lambda event, args: event == "import" and args[0] == "hydra" and signal.raise_signal(2))
        from rltrain.cli import main
        main([])
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")
