"""Runs and scores that are kept on disk, so that a stopped measurement goes on where it was."""

import hashlib
import json
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchmarks import jobs

import rltrain
from scoring import judges

ROOT = Path(__file__).parents[2]


def folder(output: Path) -> Path:
    """One for each state of the package, so that a run of older code is never taken for a new result."""
    paths = [path for part in ("rltrain", "conf") for path in sorted((ROOT / part).rglob("*"))]
    return output.absolute() / digest(
        path.read_bytes() for path in paths if path.suffix in (".py", ".yaml", ".cpp", ".h")
    )


def digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:8]


def training_words(run_dir: Path, *words: str) -> list[str]:
    return [*words, "device=cpu", "trainer.threads=1", f"run_dir={run_dir}"]


def train(run_dir: Path, *words: str) -> Path:
    if not (run_dir / "summary.json").exists() or jobs.summary(run_dir)["status"] != "finished":
        jobs.run(*training_words(run_dir, *words))
    return run_dir


def score(run_dir: Path, *options: str) -> dict[str, Any]:
    """What `rltrain evaluate` finds."""
    command = [*jobs.COMMAND, "evaluate", run_dir, "--json", "--trust-code", *options]
    path = run_dir / f"score-{digest(map(str.encode, options))}.json"
    return kept(path, lambda: json.loads(subprocess.check_output(command)))


def judged(run_dir: Path, judge: str) -> float:
    def find() -> float:
        policy = rltrain.load_policy(run_dir, trust_code=True)

        def begin() -> judges.Act:
            policy.reset()
            return policy.act

        return getattr(judges, judge)(rltrain.load_env(run_dir, trust_code=True), begin)

    return kept(run_dir / f"{judge}.json", find)


def kept(path: Path, find: Callable[[], Any]) -> Any:
    if not path.exists():
        found = find()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(found))
    return json.loads(path.read_text())
