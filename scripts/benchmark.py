"""Measure rltrain through its real command. Use a machine that is doing nothing else.

    .venv/bin/python scripts/benchmark.py speed [WORKLOAD ...]   beside the peers, which it installs under .peers/
    .venv/bin/python scripts/benchmark.py startup | snapshots | atari | actors | sweep | report

docs/benchmarks.md says what each one measures. They need Linux.
"""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import costs, scaling, speed
from benchmarks.workloads import WORKLOADS

OTHERS = {
    "startup": costs.startup,
    "snapshots": costs.snapshots,
    "atari": costs.atari,
    "report": costs.report,
    "actors": scaling.actors,
    "sweep": scaling.sweep,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["speed", *OTHERS])
    parser.add_argument("workloads", nargs="*", help=", ".join(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=3, help="for speed")
    parser.add_argument("--device", default="cpu", help="for speed; the peers get the same")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no workload {unknown.pop()}; there are {', '.join(WORKLOADS)}")
    os.environ["PYTHONPATH"] = str(Path(__file__).parent.absolute())  # For benchmarks.probes, in the jobs.
    with tempfile.TemporaryDirectory(prefix="rltrain-benchmark-") as scratch:
        if options.benchmark == "speed":
            speed.compare(options.workloads or list(WORKLOADS), options.repeats, options.device, Path(scratch))
        else:
            OTHERS[options.benchmark](Path(scratch))


if __name__ == "__main__":
    main()
