"""Run with one commit's package, as `python -m comparison.training CHECKOUT`, in a scratch directory.

It reads a list of commands as JSON, trains each, and prints each one's outcome as a line of JSON.
"""

import contextlib
import io
import json
import subprocess
import sys
from pathlib import Path

import rltrain
from comparison.cases import DATA_SETS
from comparison.outcomes import Outcome, outcome


def train(words: list[str]) -> Outcome:
    for name, env in DATA_SETS.items():
        if f"data.path={name}" in words and not Path(name).exists():
            record = ["record", *env.split(), "--policy=random", "--episodes=20", f"--output={name}"]
            subprocess.run([sys.executable, "-m", "rltrain", *record], stdout=subprocess.DEVNULL, check=True)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            found = outcome(rltrain.train(*words).run_dir)
    except (rltrain.UsageError, rltrain.TrainingError) as error:
        return {"unfit": True} if "agents that fit" in str(error) else {"error": str(error)}
    return found if found["updates"] else {"error": "It made no update, so it would show nothing."}


if __name__ == "__main__":
    if not Path(rltrain.__file__).is_relative_to(sys.argv[1]):
        sys.exit(f"Python found {rltrain.__file__}, which is not in {sys.argv[1]}.")
    for command in json.load(sys.stdin):
        print(json.dumps(train(command)), flush=True)
