"""A sweep's command line, and the jobs that it stands for."""

import hashlib
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hydra.core.override_parser.types import Override, Transformer

from rltrain.config import overrides, trees
from rltrain.config.compose import Composer
from rltrain.errors import UsageError
from rltrain.jobs.job import Job

DIRECTORY_KEYS = ("hydra.sweep.dir", "run_dir")
LONGEST_NAME = 120
MOST_JOBS = 100_000


@dataclass
class SweepLine:
    """The words of a sweep, by what they are for."""

    fixed: list[str] = field(default_factory=list)
    swept: dict[str, Override] = field(default_factory=dict)  # By the text before the equals sign.
    hydra: list[str] = field(default_factory=list)
    directory: str | None = None

    @classmethod
    def parse(cls, words: Sequence[str]) -> "SweepLine":
        line = cls()
        for word in words:
            key, _, text = word.partition("=")
            if key in DIRECTORY_KEYS:
                line.directory = overrides.unquote(text)
            elif key == "resume":
                raise UsageError("resume= takes no -m. To go on with a sweep, give resume= its directory.")
            elif trees.within(key.lstrip("+~").replace("/", "."), "hydra"):
                line.hydra.append(word)
            elif key not in overrides.PATH_KEYS and (parsed := overrides.parse_word(word)).is_sweep_override():
                line.swept[key] = parsed
            else:
                line.fixed.append(word)
        return line

    def choices(self, key: str, composer: Composer) -> list[str]:
        """Each value of a swept key, as a word."""
        override = self.swept[key]
        if override.is_interval_sweep():
            raise UsageError(f"{override.input_line} is a continuous range. Add hydra/sweeper=optuna to search it.")
        override.config_loader = composer.loader
        values = list(itertools.islice(override.sweep_iterator(Transformer.str), MOST_JOBS + 1))
        _limit(len(values), [key])
        return [f"{key}={value}" for value in dict.fromkeys(values)]

    def jobs(self, composer: Composer, directory: Path) -> list[Job]:
        jobs: list[Job] = []
        choices = [self.choices(key, composer) for key in self.swept]
        _limit(math.prod(map(len, choices)), list(self.swept))
        for words in itertools.product(*choices):
            setting = tuple(word for word in words if not word.startswith("seed="))
            jobs.append(Job((*self.fixed, *words), setting, directory / directory_name(words)))
        if len({str(job.run_dir).lower() for job in jobs}) < len(jobs):
            jobs = [Job(j.words, j.setting, j.run_dir.with_name(f"{j.run_dir.name}-{_digest(j.words)}")) for j in jobs]
        return jobs


def _limit(jobs: int, keys: list[str]) -> None:
    if jobs > MOST_JOBS:
        raise UsageError(
            f"A sweep may have at most {MOST_JOBS:,} jobs, and the values of {' and '.join(keys)} make more. "
            "List fewer, or search them with hydra/sweeper=optuna."
        )


def directory_name(words: Sequence[str]) -> str:
    name = re.sub(r"[^\w.,=+\[\]-]+", "-", ",".join(words)).lstrip(".") or "job"
    return name if len(name.encode()) <= LONGEST_NAME else f"{name[: LONGEST_NAME // 2]}-{_digest(words)}"


def _digest(words: Sequence[str]) -> str:
    return hashlib.sha256(repr(tuple(words)).encode()).hexdigest()[:8]
