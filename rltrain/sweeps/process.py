"""One job of a sweep, in a process of its own: its crash harms no other job, and it runs just as it would alone."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from rltrain.jobs.job import Job
from rltrain.system.signals import Signals

POLL_SECONDS = 0.1
PREEMPTION_SECONDS = 120  # How long to wait, after SLURM's SIGTERM, to learn whether the job is to be requeued.


@dataclass(frozen=True)
class Exit:
    status: int | None  # The exit status; None if it never started.
    error: str = ""

    @property
    def stopped(self) -> bool:
        return self.status is None or self.status > 128

    @property
    def problem(self) -> str | None:
        if self.status == 0:
            return None
        return "It was stopped before its end." if self.stopped else self.error or f"It exited with {self.status}."


@dataclass(frozen=True)
class Task:
    """What a launcher calls, wherever it runs, with the number of a job."""

    jobs: list[Job]
    options: list[str]
    stop_file: Path  # Appears when the sweep is told to stop.
    parallel: bool
    sweep_pid: int | None  # Set if the launcher's workers are the sweep's children, and so must die with it.

    def __call__(self, config: object) -> Exit:
        job = self.jobs[config.job]  # type: ignore[attr-defined]
        if self.stop_file.exists():
            return Exit(None)
        with Signals() as signals:
            signals.defer()
            print(f"Starting {self._name(job)}", flush=True)
            ending = self._run(job, signals)
        if "SUBMITIT_EXECUTOR" in os.environ and ending.stopped:
            self._hand_over_to_submitit(signals.all_received)
        elif signals.received:
            self.stop_file.write_text(str(signals.received))
        print(
            f"{'Stopped' if ending.stopped else 'FAILED' if ending.problem else 'Finished'} {self._name(job)}",
            flush=True,
        )
        return ending

    def _run(self, job: Job, signals: Signals) -> Exit:
        command = [sys.executable, "-P", "-m", "rltrain.cli.child", *self.options, *job.command]
        output = subprocess.DEVNULL if self.parallel else None  # train.log has it all.
        # Threads that spin while they wait would starve the other jobs.
        variables = {"OMP_WAIT_POLICY": "passive", **os.environ} if self.parallel else None
        with (
            tempfile.TemporaryFile() as errors,
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, stderr=errors, env=variables, start_new_session=True
            ) as child,
        ):
            told = False
            while True:
                try:
                    status = child.wait(POLL_SECONDS)
                    break
                except subprocess.TimeoutExpired:
                    if self.sweep_pid not in (None, os.getpid(), os.getppid()):
                        os._exit(1)
                    if not told and (signals.received or self.stop_file.exists()):
                        told = True
                        child.send_signal(signal.SIGTERM)
            errors.seek(0)
            text = errors.read().decode(errors="replace").strip()
        if status < 0:  # Before its handlers were in place, a signal to stop kills it outright.
            killed = f"It was killed by {signal.Signals(-status).name}. See its train.log."
            return Exit(128 - status) if told else Exit(1, killed)
        return Exit(status, text.rpartition("\nError: ")[2].removeprefix("Error: ")[-2000:] if status else "")

    def _name(self, job: Job) -> Path:
        return job.run_dir.relative_to(self.stop_file.parent)

    def _hand_over_to_submitit(self, received: set[int]) -> None:
        """The job has its snapshot. submitit's own handler of SIGUSR2 now requeues it and exits."""
        if signal.SIGUSR2 in received:
            signal.raise_signal(signal.SIGUSR2)
        elif not self.stop_file.exists():
            time.sleep(PREEMPTION_SECONDS)
