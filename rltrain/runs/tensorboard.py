"""TensorBoard event files, written without a background thread so that their length at a snapshot is known."""

import json
import os
import re
import shutil
import struct
import time
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import summary as summaries

from rltrain.measures import RETURN, SUCCESS
from rltrain.system.links import detach
from rltrain.types import Array

PATTERN = "events.out.tfevents.*.rltrain"


class EventLog:
    """Each start of a run adds one file. `kept` gives the earlier files' lengths at the snapshot being resumed."""

    def __init__(self, folder: Path, step: int | None, kept: dict[str, int], source: Path | None = None) -> None:
        """`step` is that snapshot's. A fork copies the earlier files from the `source` folder."""
        folder.mkdir(exist_ok=True)
        for path in source.glob(PATTERN) if source and source != folder else []:
            if path.name in kept and path.is_file() and not path.is_symlink():
                (folder / path.name).unlink(missing_ok=True)
                shutil.copyfile(path, folder / path.name)
        # Cutting the files works for every reader. TensorBoard's default server ignores the purge event below.
        for path in folder.glob(PATTERN):
            if path.name in kept:
                detach(path)
                os.truncate(path, min(kept[path.name], path.stat().st_size))
            else:
                path.unlink()
        self._kept = kept
        self._path = folder / f"events.out.tfevents.{time.time_ns():020d}.{len(kept):05d}.rltrain"
        self._file = self._path.open("wb")
        self._write(0, file_version="brain.Event:2")
        self._write(0 if step is None else step + 1, session_log=SessionLog(status=SessionLog.START))

    def scalars(self, values: dict[str, float], step: int) -> None:
        self._write(step, summary=Summary(value=[Summary.Value(tag=k, simple_value=v) for k, v in values.items()]))

    def histogram(self, tag: str, values: Array, step: int) -> None:
        self._write(step, summary=summaries.histogram(tag, values.astype(np.float64), bins=64))

    def gif(self, tag: str, data: bytes, step: int) -> None:
        width, height = struct.unpack_from("<HH", data, 6)
        image = Summary.Image(width=width, height=height, colorspace=3, encoded_image_string=data)
        self._write(step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def text(self, tag: str, text: str, step: int) -> None:
        """As an indented block, which Markdown shows letter for letter."""
        self._write(step, summary=summaries.text(tag, "".join(f"    {line}\n" for line in text.splitlines())))

    def hparams(self, settings: dict[str, Any]) -> None:
        """With no experiment summary. TensorBoard would take all its columns from the first one that it finds."""
        plain = {k: v if isinstance(v, bool | int | float | str) else json.dumps(v) for k, v in settings.items()}
        _, start, _ = summaries.hparams(plain, {})
        self._write(0, summary=start)

    def draw_with_baselines(self, objective: str) -> None:
        """In the Custom Scalars tab, which can put several tags on one chart."""
        tags = {RETURN: "return_mean"} | {name: f"metrics/{name}" for name in (objective, SUCCESS) if name != RETURN}
        charts = {name: ["Multiline", [f"(eval|baseline/.*)/{re.escape(tag)}$"]] for name, tag in tags.items()}
        self._write(0, summary=summaries.custom_scalars({"Against the baselines": charts}))

    def flush(self) -> None:
        self._file.flush()

    def lengths(self) -> dict[str, int]:
        """Sync, and give what a resume from this moment should keep."""
        self._file.flush()
        os.fsync(self._file.fileno())
        return self._kept | {self._path.name: self._file.tell()}

    def close(self) -> None:
        self._file.close()

    def _write(self, step: int, **content: Any) -> None:
        """TensorBoard's own writer works its checksums out in Python, which takes longer than a short episode."""
        event = Event(wall_time=time.time(), step=step, **content).SerializeToString()
        self._file.write(_with_checksum(struct.pack("<Q", len(event))) + _with_checksum(event))


def _with_checksum(data: bytes) -> bytes:
    """As the TFRecord format masks it."""
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
