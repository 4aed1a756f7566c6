"""Directories of checksummed data files that appear whole or not at all."""

from rltrain.archives.archive import (
    FORMAT,
    Archive,
    ArchiveWriter,
    Damaged,
    discard,
    read_json,
    recover,
    write_atomically,
)
from rltrain.archives.state import encode_state, read_state, write_state

__all__ = [
    "FORMAT",
    "Archive",
    "ArchiveWriter",
    "Damaged",
    "discard",
    "encode_state",
    "read_json",
    "read_state",
    "recover",
    "write_atomically",
    "write_state",
]
