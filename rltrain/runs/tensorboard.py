"""TensorBoard event files, written without a background thread so that their length at a snapshot is known.

It fills in TensorBoard's messages itself, because the modules that would do so import TensorFlow if it is installed.
"""

import json
import os
import re
import shutil
import struct
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary, SummaryMetadata
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData, SessionStartInfo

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
        values = values.astype(np.float64).ravel()
        counts, edges = np.histogram(values, bins=64)
        histogram = HistogramProto(
            min=values.min(),
            max=values.max(),
            num=len(values),
            sum=values.sum(),
            sum_squares=values.dot(values),
            bucket_limit=edges.tolist(),  # Each bucket's right edge, so an empty one gives the first left edge.
            bucket=[0, *counts.tolist()],
        )
        self._write(step, summary=Summary(value=[Summary.Value(tag=tag, histo=histogram)]))

    def gif(self, tag: str, data: bytes, step: int) -> None:
        width, height = struct.unpack_from("<HH", data, 6)
        image = Summary.Image(width=width, height=height, colorspace=3, encoded_image_string=data)
        self._write(step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def text(self, tag: str, text: str, step: int) -> None:
        """As an indented block, which Markdown shows letter for letter."""
        block = "".join(f"    {line}\n" for line in text.splitlines())
        tensor = TensorProto(dtype="DT_STRING", string_val=[block.encode()], tensor_shape={"dim": [{"size": 1}]})
        self._write_for("text", f"{tag}/text_summary", step, tensor=tensor)

    def hparams(self, settings: dict[str, Any]) -> None:
        """With no experiment summary. TensorBoard would take all its columns from the first one that it finds."""
        plain = {k: v if isinstance(v, bool | int | float | str) else json.dumps(v) for k, v in settings.items()}
        start = SessionStartInfo()
        for key, value in plain.items():
            kind = "bool" if isinstance(value, bool) else "string" if isinstance(value, str) else "number"
            setattr(start.hparams[key], f"{kind}_value", value)
        content = HParamsPluginData(session_start_info=start).SerializeToString()
        self._write_for("hparams", "_hparams_/session_start_info", 0, content)

    def draw_together(self, objective: str, limited: Sequence[str]) -> None:
        """In the Custom Scalars tab, which can put several tags on one chart."""
        tags = {RETURN: "return_mean"} | {name: f"metrics/{name}" for name in (objective, SUCCESS) if name != RETURN}
        charts = [
            layout_pb2.Chart(title=name, multiline={"tag": [f"(eval|baseline/.*)/{re.escape(tag)}$"]})
            for name, tag in tags.items()
        ]
        categories = [layout_pb2.Category(title="Against the baselines", chart=charts)]
        tags = {x: f"constraints/{re.escape(x)}/(?!price)|baseline/.*/metrics/{re.escape(x)}$" for x in limited}
        if charts := [layout_pb2.Chart(title=name, multiline={"tag": [tag]}) for name, tag in tags.items()]:
            categories.append(layout_pb2.Category(title="Against the limits", chart=charts))
        layout = layout_pb2.Layout(category=categories)
        tensor = TensorProto(dtype="DT_STRING", string_val=[layout.SerializeToString()], tensor_shape={})
        self._write_for("custom_scalars", "custom_scalars__config__", 0, tensor=tensor)

    def flush(self) -> None:
        self._file.flush()

    def lengths(self) -> dict[str, int]:
        """Sync, and give what a resume from this moment should keep."""
        self._file.flush()
        os.fsync(self._file.fileno())
        return self._kept | {self._path.name: self._file.tell()}

    def close(self) -> None:
        self._file.close()

    def _write_for(self, plugin: str, tag: str, step: int, content: bytes = b"", **value: Any) -> None:
        metadata = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=plugin, content=content))
        self._write(step, summary=Summary(value=[Summary.Value(tag=tag, metadata=metadata, **value)]))

    def _write(self, step: int, **content: Any) -> None:
        """TensorBoard's own writer works its checksums out in Python, which takes longer than a short episode."""
        event = Event(wall_time=time.time(), step=step, **content).SerializeToString()
        self._file.write(_with_checksum(struct.pack("<Q", len(event))) + _with_checksum(event))


def _with_checksum(data: bytes) -> bytes:
    """As the TFRecord format masks it."""
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
