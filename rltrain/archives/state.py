"""A part's state in an archive, with no pickle: NAME.json, its small arrays in NAME.safetensors, and each large
array as blocks of rows under NAME/."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy

from rltrain.archives.archive import Archive, ArchiveWriter, fields_of
from rltrain.types import Array, State

LARGE_BYTES = 1 << 16
BLOCK_BYTES = 1 << 22  # The unit that is rewritten when any of its rows changed.


def encode_state(value: Any, arrays: dict[str, Array], path: str = "state") -> Any:
    """`value` as JSON, with its arrays moved to `arrays`. What JSON lacks becomes a dict with one `$` key."""

    def children(values: Any) -> list[Any]:
        return [encode_state(child, arrays, f"{path}.{i}") for i, child in enumerate(values)]

    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        arrays[path] = np.asarray(value, order="C")
        return {"$array" if isinstance(value, np.ndarray) else "$scalar": path}
    if isinstance(value, float) and not np.isfinite(value):
        return {"$float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, bytes):
        return {"$bytes": encode_state(np.frombuffer(value, np.uint8), arrays, path)}
    if isinstance(value, list):
        return children(value)
    if isinstance(value, tuple):
        return {"$tuple": children(value)}
    if isinstance(value, dict):
        if all(isinstance(key, str) and key.isascii() and key.isidentifier() for key in value):
            return {key: encode_state(child, arrays, f"{path}.{key}") for key, child in value.items()}
        return {"$items": children(value.items())}
    raise TypeError(
        f"{path} is a {type(value).__name__}; a snapshot holds numbers, text, bytes, numeric NumPy arrays, "
        "and lists, tuples and dicts of those"
    )


def write_state(writer: ArchiveWriter, name: str, state: State) -> None:
    arrays: dict[str, Array] = {}
    tree = encode_state(state, arrays, name)
    blocks = {
        path: _write_blocks(writer, f"{name}/{path.removeprefix(name + '.')}", arrays.pop(path))
        for path in list(arrays)
        if arrays[path].nbytes >= LARGE_BYTES
    }
    writer.add(f"{name}.safetensors", safetensors.numpy.save(arrays))
    writer.add(f"{name}.json", json.dumps({"state": tree, "blocks": blocks}).encode())


def read_state(archive: Archive, name: str, lazy: bool = False, strict: bool = False) -> State:
    """With `lazy`, each large array comes as `StoredRows`. With `strict`, each dict comes as `Fields`."""
    document = json.loads(archive.read(f"{name}.json"))
    arrays: dict[str, Any] = safetensors.numpy.load(archive.read(f"{name}.safetensors"))
    for path, names in document["blocks"].items():
        archive.require(names)
        stored = _Blocks(archive, names)
        arrays[path] = stored if lazy else np.concatenate(list(stored.blocks()))

    def decode(node: Any) -> Any:
        match node:
            case {"$array": path}:
                return arrays[path]
            case {"$scalar": path}:
                return arrays[path][()]
            case {"$float": text}:
                return float(text)
            case {"$bytes": array}:
                return decode(array).tobytes()
            case {"$tuple": items}:
                return tuple(decode(items))
            case {"$items": items}:
                return dict(decode(items))
            case dict():
                found = {key: decode(child) for key, child in node.items()}
                return fields_of(found, archive.path / f"{name}.json") if strict else found
            case list():
                return [decode(child) for child in node]
        return node

    return decode(document["state"])


@dataclass
class _Blocks:
    archive: Archive
    names: list[str]

    def blocks(self) -> Iterator[Array]:
        for name in self.names:
            yield np.lib.format.read_array(io.BytesIO(self.archive.read(name)), allow_pickle=False)


def _write_blocks(writer: ArchiveWriter, stem: str, array: Array) -> list[str]:
    rows = max(BLOCK_BYTES // array[0].nbytes, 1)
    names: list[str] = []
    for start in range(0, len(array), rows):
        block = array[start : start + rows]
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(block))
        names.append(f"{stem}-{len(names):05d}.npy")
        writer.add(names[-1], header.getvalue(), block.reshape(-1).view(np.uint8).data, share=True)
    return names
