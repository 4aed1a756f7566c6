"""A lock between processes that does not outlive its owner."""

import contextlib
import errno
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, SoftFileLease

LEASE_SECONDS = 15.0
NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextlib.contextmanager
def locked(path: Path, seconds: float | None = None) -> Iterator[None]:
    """Raises `filelock.Timeout` if it is still taken after `seconds`.

    The system drops a dead process's lock. Some cluster file systems have no such locks, so there the owner keeps
    renewing a marker file, and one that is no longer renewed can be taken over from any host.
    """
    held: contextlib.AbstractContextManager[object]
    try:
        held = FileLock(path, fallback_to_soft=False).acquire(-1 if seconds is None else seconds)
    except OSError as error:
        if error.errno not in NO_FLOCK:
            raise
        lease = SoftFileLease(f"{path}-lease", lease_duration=LEASE_SECONDS)
        held = lease.acquire(-1 if seconds is None else seconds + 1.2 * LEASE_SECONDS)
    with held:
        yield


def is_held(path: Path) -> bool:
    """It does not wait. Where it cannot ask the system, as without write access, it takes the lock for held."""
    if (lease := Path(f"{path}-lease")).exists():
        return time.time() - lease.stat().st_mtime < LEASE_SECONDS
    if path.is_symlink() or not path.is_file() or path.stat().st_nlink > 1:  # Locking would empty another file.
        return False
    try:
        with FileLock(path, fallback_to_soft=False).acquire(0):
            return False
    except OSError:  # filelock's Timeout is one too.
        return True
