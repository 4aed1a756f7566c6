"""A job is one command and the run directory that it trains in. A sweep has many."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Job:
    words: tuple[str, ...]  # Its whole command line but the run directory.
    setting: tuple[str, ...]  # The words that set it apart from jobs other than its own seeds.
    run_dir: Path

    @property
    def command(self) -> list[str]:
        return [*self.words, f"run_dir={self.run_dir}"]
