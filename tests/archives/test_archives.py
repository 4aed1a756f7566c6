import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from rltrain.archives import Archive, ArchiveWriter, encode_state, read_state, write_state
from rltrain.archives.state import BLOCK_BYTES
from rltrain.types import fill


def save(name, state, previous=None):
    with ArchiveWriter(Path(name), previous) as writer:
        write_state(writer, "part", state)
        return writer.commit({})


def test_state_comes_back_as_it_was():
    arrays = [np.arange(6).reshape(2, 3).T, np.array(True), np.zeros((0, 2), np.float16), np.arange(50_000)]
    state = {"arrays": arrays, "tuple": (1, None, "é"), "keys": {1: 2, "$array": b"x", "a/../b": np.float32(0.5)}}
    state |= {"wide": 2**100, "infinite": -np.inf}
    save("a", state)
    loaded = read_state(Archive(Path("a")), "part")
    np.testing.assert_equal(loaded, state)
    assert repr(loaded) == repr(state)


def test_what_would_need_pickle_is_refused_by_name():
    with pytest.raises(TypeError, match=r"state\.a\.1 is a set"):
        encode_state({"a": [0, {1}]}, {})


def test_only_changed_blocks_are_written_again():
    def shared():
        return [path.stat().st_nlink > 1 for path in sorted(Path("second/part").iterdir())]

    rows = np.zeros((4, BLOCK_BYTES), np.uint8)
    first = save("first", {"rows": rows})
    rows[1, 7] = 1
    Path("first/part/rows-00003.npy").write_bytes(b"damaged since")
    second = save("second", {"rows": rows}, first)
    assert shared() == [True, False, True, False]
    assert np.array_equal(read_state(second, "part")["rows"], rows)


def test_saving_and_loading_need_no_second_copy():
    rows = np.ones((32, BLOCK_BYTES), np.uint8)
    loaded = np.zeros_like(rows)
    tracemalloc.start()
    try:
        fill(loaded, read_state(save("a", {"rows": rows}), "part", lazy=True)["rows"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert loaded.all()
    assert peak < 5 * BLOCK_BYTES
