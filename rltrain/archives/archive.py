"""An archive is a directory with a manifest. It is written beside its place, synced, and renamed into it."""

import contextlib
import errno
import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from types import TracebackType
from typing import Any, Self

from rltrain.errors import UsageError

FORMAT = 2
MANIFEST = "manifest.json"
PARTIAL = ".partial-"
REPLACED = ".replaced-"
DISCARDED = ".discarded-"


class Damaged(UsageError):
    """A file of an archive is missing, or is not what was written."""

    def __init__(self, directory: Path, name: str, problem: str) -> None:
        super().__init__(f"{directory / name} {problem}.")
        self.name = name


class Missing(Damaged, KeyError):
    def __str__(self) -> str:
        return self.args[0]  # A KeyError would quote it.


class Fields(dict[str, Any]):
    """A record from a file, which names that file if it lacks a key."""

    file = Path()

    def __missing__(self, key: str) -> Any:
        raise Missing(self.file.parent, self.file.name, f"has no key {key!r}")


def read_json(data: bytes, file: Path) -> Any:
    return json.loads(data, object_hook=lambda found: fields_of(found, file))


def fields_of(found: dict[str, Any], file: Path) -> Fields:
    fields = Fields(found)
    fields.file = file
    return fields


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._stamps: dict[str, tuple[int, int]] = {}
        try:
            self.manifest: dict[str, Any] = read_json(self._locate(MANIFEST).read_bytes(), path / MANIFEST)
            version = self.manifest["format"]
            if version > FORMAT:
                raise UsageError(
                    f"{path} has format version {version}, but this rltrain reads up to {FORMAT}. Upgrade rltrain."
                )
            self.files: dict[str, str] = dict(self.manifest["files"].items())
        except UsageError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise Damaged(path, MANIFEST, "is cut short or altered") from error
        for name in self.files:
            if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or set(name) & set("\\:\0"):
                raise Damaged(path, MANIFEST, f"names {name!r}, which is outside its directory")

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.files:
                raise Damaged(self.path, MANIFEST, f"does not list {name}")

    def verify(self, names: Iterable[str]) -> None:
        for name in names:
            with self._listed(name).open("rb") as file:
                self._compare(name, hashlib.file_digest(file, "sha256").hexdigest())

    def read(self, name: str) -> bytes:
        data = self._listed(name).read_bytes()
        self._compare(name, hashlib.sha256(data).hexdigest())
        return data

    def holds(self, name: str, digest: str) -> bool:
        """Whether the file has this checksum, and has not been touched since it was written or verified."""
        try:
            return self.files.get(name) == digest and self._stamps.get(name) == _stamp(self.path / name)
        except OSError:
            return False

    def _compare(self, name: str, digest: str) -> None:
        if digest != self.files[name]:
            raise Damaged(self.path, name, "does not match its checksum")
        self._stamps[name] = _stamp(self.path / name)

    def _listed(self, name: str) -> Path:
        self.require([name])
        return self._locate(name)

    def _locate(self, name: str) -> Path:
        path = self.path / name
        if not path.is_file():
            raise Damaged(self.path, name, "is missing")
        if not path.resolve().is_relative_to(self.path.resolve()):
            raise Damaged(self.path, name, "is a link to a file outside its directory")
        return path


class ArchiveWriter:
    """Use it in a `with` block that ends in `commit`. A file that `previous` already has is hard-linked from there."""

    def __init__(self, destination: Path, previous: Archive | None = None) -> None:
        self._destination = destination
        self._previous = previous
        self._partial = destination.with_name(PARTIAL + destination.name)
        self._files: dict[str, str] = {}

    def __enter__(self) -> Self:
        shutil.rmtree(self._partial, ignore_errors=True)
        self._partial.mkdir()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        shutil.rmtree(self._partial, ignore_errors=True)

    def add(self, name: str, *pieces: bytes | memoryview, share: bool = False) -> None:
        """Only files marked `share` are linked: damage to a shared file would spoil both archives."""
        hasher = hashlib.sha256()
        for piece in pieces:
            hasher.update(piece)
        self._files[name] = hasher.hexdigest()
        path = self._partial / name
        path.parent.mkdir(exist_ok=True)
        if share and self._previous is not None and self._previous.holds(name, self._files[name]):
            with contextlib.suppress(OSError):  # Another file system, or one without hard links.
                path.hardlink_to(self._previous.path / name)
                return
        _write_synced(path, pieces)

    def commit(self, fields: dict[str, Any]) -> Archive:
        manifest = {"format": FORMAT, **fields, "files": self._files}
        _write_synced(self._partial / MANIFEST, [json.dumps(manifest, indent=1).encode() + b"\n"])
        for folder in {self._partial, *((self._partial / name).parent for name in self._files)}:
            _sync_directory(folder)
        replaced = self._destination.with_name(REPLACED + self._destination.name)
        if self._destination.exists():
            shutil.rmtree(replaced, ignore_errors=True)
            self._destination.rename(replaced)
        self._partial.rename(self._destination)
        _sync_directory(self._destination.parent)
        if replaced.exists():
            discard(replaced)
        archive = Archive(self._destination)
        archive._stamps = {name: _stamp(self._destination / name) for name in self._files}
        return archive


def discard(path: Path) -> None:
    """Delete an archive so that a kill never leaves half of it under its name."""
    hidden = path.with_name(DISCARDED + path.name)
    shutil.rmtree(hidden, ignore_errors=True)
    shutil.rmtree(path.rename(hidden))


def recover(parent: Path) -> None:
    """Tidy up after a killed writer: put back an archive that was being replaced, and delete the unfinished."""
    for path in parent.glob(REPLACED + "[a-z]*"):
        original = path.with_name(path.name.removeprefix(REPLACED))
        if original.exists():
            discard(path)
        else:
            path.rename(original)
    for path in (*parent.glob(PARTIAL + "*"), *parent.glob(DISCARDED + "*")):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(PARTIAL + path.name)
    try:
        partial.unlink(missing_ok=True)  # It could be a link.
        _write_synced(partial, [data])
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _write_synced(path: Path, pieces: Iterable[bytes | memoryview]) -> None:
    with path.open("wb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())


def _sync_directory(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network file systems cannot sync a directory.
                raise
        finally:
            os.close(descriptor)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
