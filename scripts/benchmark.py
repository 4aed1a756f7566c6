"""Measure rltrain through its real command, on Linux and on a machine that is doing nothing else.

docs/benchmarks.md says what each benchmark measures. The peers are installed under .peers/ on first use.
"""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import compiling, costs, growth, learning, limits, loading, parts, scaling, shipping, speed
from benchmarks.workloads import WORKLOADS

OTHERS = {
    "learning": learning.compare,
    "startup": compiling.startup,
    "auto": compiling.auto,
    "stored": growth.stored,
    "memory": growth.memory,
    "envs": growth.envs,
    "vector": growth.vector,
    "threads": growth.threads,
    "busy": growth.busy,
    "snapshots": costs.snapshots,
    "atari": costs.atari,
    "data": loading.data,
    "tables": shipping.tables,
    "shipping": shipping.shipping,
    "report": costs.report,
    "many": costs.many,
    "sets": parts.sets,
    "game": parts.game,
    "actors": scaling.actors,
    "sweep": scaling.sweep,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["speed", "profile", *OTHERS])
    parser.add_argument("workloads", nargs="*", help=f"for speed and profile: {', '.join(WORKLOADS)}; by default all")
    parser.add_argument("--repeats", type=int, default=3, help="for speed")
    parser.add_argument("--device", default="cpu", help="for speed; the peers get the same")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no workload {unknown.pop()}; there are {', '.join(WORKLOADS)}")
    names, here = options.workloads or list(WORKLOADS), str(Path(__file__).parent.absolute())
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [here, os.getenv("PYTHONPATH")]))  # For the probes.
    with tempfile.TemporaryDirectory(prefix="rltrain-benchmark-") as scratch:
        if options.benchmark == "speed":
            speed.compare(names, options.repeats, options.device, Path(scratch))
        elif options.benchmark == "profile":
            limits.profile(names, Path(scratch))
        else:
            OTHERS[options.benchmark](Path(scratch))


if __name__ == "__main__":
    main()
