"""Refusing a buffer that the machine cannot hold."""

import contextlib
import os
import sys
from pathlib import Path

from rltrain.errors import UsageError

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
USABLE = 0.9  # The rest is for the process itself and the system.


class TooLarge(UsageError):
    """Too large for this machine, though perhaps not for the one that a launcher will pick."""


def ram_limit() -> int:
    """The machine's memory in bytes, or the least limit of the container or cluster job that this process is in."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else sys.maxsize]
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, name = (CGROUPS / "memory", "memory.limit_in_bytes") if controllers else (CGROUPS, "memory.max")
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # No such file, or the word "max".
                limits.append(int((root / folder / name).read_text()))
    return min(limits)


def require_ram(bytes_per_step: int, steps: int, key: str, lanes: int = 1) -> None:
    """`key` is the setting that gave `steps`, for each of `lanes`."""
    needed = bytes_per_step * steps * lanes
    limit = ram_limit()
    if needed > USABLE * limit:
        fitting = int(USABLE * limit / bytes_per_step / lanes)
        raise TooLarge(
            f"{key}={steps} needs about {needed / 1e9:.1f} GB, but this process may use {limit / 1e9:.1f} GB of "
            f"memory. Set {key} below {fitting}."
        )
