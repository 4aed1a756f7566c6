"""Refusing what the machine cannot hold."""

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
    """The machine's memory in bytes, or the least limit on this process, its container or its cluster job."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else sys.maxsize]
    if sys.platform != "win32":
        import resource

        caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
        limits += [cap for cap in caps if cap != resource.RLIM_INFINITY]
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


def require_ram(bytes_each: int, count: int, key: str, lanes: int = 1) -> None:
    """`key` is the setting that gave `count`, for each of `lanes`."""
    fitting = int(USABLE * ram_limit() / bytes_each / lanes)
    if fitting:
        require_bytes(bytes_each * count * lanes, f"{key}={count}", f"Set {key} below {fitting}.")
    else:
        require_bytes(bytes_each * lanes, f"Even {key}=1", "Make the observations or the network smaller.")


def require_bytes(needed: int, subject: str, fix: str) -> None:
    limit = ram_limit()
    if needed > USABLE * limit:
        raise TooLarge(
            f"{subject} needs about {needed / 1e9:.1f} GB, but this process may use {limit / 1e9:.1f} GB of "
            f"memory. {fix}"
        )
