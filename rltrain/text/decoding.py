"""Turning a file's bytes into text."""

from pathlib import Path

from charset_normalizer import from_bytes

from rltrain.errors import UsageError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decoded(data: bytes, path: Path) -> str:
    """Line ends become LF."""
    # The threshold lets every reading that is valid through. Of those, the first in ENCODINGS is the surest.
    readings = from_bytes(data, cp_isolation=ENCODINGS, threshold=100.0, preemptive_behaviour=False)
    text = min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default=None)
    if text is None:
        raise UsageError(f"{path} is not text in an encoding that rltrain knows. Save it as UTF-8.")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")
