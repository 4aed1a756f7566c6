"""What a run ended with, in a form that does not depend on how a commit names or files its tensors."""

import csv
import hashlib
import json
from collections import Counter
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file

Outcome = dict[str, Any]
AGENT = "agent:"


def outcome(run_dir: Path) -> Outcome:
    """The last snapshot's tensors, every training episode, and the evaluations."""
    tensors = {
        f"{path.stem}:{name}": f"{array.dtype} {array.shape} {hashlib.sha256(array.tobytes()).hexdigest()}"
        for path in sorted(max(run_dir.glob("snapshots/step-*")).glob("*.safetensors"))
        if path.stem != "best"  # It could stand in for the weights that it copies.
        for name, array in load_file(path).items()
        if array.size
    }
    found = {"tensors": tensors, "updates": json.loads((run_dir / "summary.json").read_text())["updates"]}
    for table in ("episodes", "evaluations", "episode_metrics", "evaluation_metrics"):
        path = run_dir / f"{table}.csv"
        rows = csv.DictReader(path.read_text().splitlines() if path.exists() else [])
        found[table] = [[value for column, value in row.items() if column != "train_seconds"] for row in rows]
    return found


def differences(there: Outcome, here: Outcome) -> list[str]:
    if "error" in there or "error" in here:
        sides = {"there": there, "here": here}
        return [f"{side}, it failed: {found['error']}" for side, found in sides.items() if "error" in found]
    if "unfit" in there or "unfit" in here:
        return [] if there == here else ["only one commit's agent takes this env"]
    found = [f"the {name} differ" for name in there if name != "tensors" and there[name] != here[name]]
    for side, own, other in (("there", there, here), ("here", here, there)):
        if names := _without_a_partner(own["tensors"], other["tensors"]):
            found.append(f"only {side}: {', '.join(names)}")
    return found


def agent_tensors(found: Outcome) -> int:
    return sum(name.startswith(AGENT) for name in found["tensors"])


def _without_a_partner(own: dict[str, str], other: dict[str, str]) -> list[str]:
    """Each of the agent's tensors needs an equal one to itself, under any name and in any of the snapshot's files."""
    unused, alone = Counter(other.values()), []
    for name, content in own.items():
        if name.startswith(AGENT):
            unused[content] -= 1
            if unused[content] < 0:
                alone.append(name.removeprefix(AGENT))
    return alone
