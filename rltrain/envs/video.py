"""Rendering without a display, and turning frames into a GIF or an MP4."""

import contextlib
import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from rltrain.envs.making.factory import EnvFactory
from rltrain.errors import UsageError, describe, needing_extra
from rltrain.types import Array

# At most. A GIF is built in RAM, so it ends after a minute.
GIF_WIDTH = 400
GIF_RATE = 25
GIF_FRAMES = 1500


def rendering(factory: EnvFactory) -> EnvFactory:
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        for name, value in {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "MUJOCO_GL": "egl"}.items():
            os.environ.setdefault(name, value)
    return factory.changed(kwargs=factory.kwargs | {"render_mode": "rgb_array"})


def frame_rate(factory: EnvFactory) -> float:
    """Steps per second of real time. Refuses an env that cannot be filmed."""
    try:
        with factory.folder(), contextlib.closing(rendering(factory).make()) as env:
            env.reset(seed=0)
            if np.ndim(env.render()) != 3:  # type: ignore[arg-type]
                raise ValueError("render() gave no image")
            return float(env.metadata.get("render_fps") or 30)
    except Exception as error:
        raise UsageError(
            f'{factory.id} cannot be filmed: it needs render_mode="rgb_array", and MuJoCo needs EGL or '
            f"MUJOCO_GL=osmesa ({describe(error.__cause__ or error)}). Leave out the video."
        ) from error


class Gif:
    def __init__(self, rate: float) -> None:
        self._skip = max(int(np.ceil(rate / GIF_RATE)), 1)
        self._milliseconds = 1000 * self._skip / rate
        self._seen = 0
        self._frames: list[Image.Image] = []

    def add(self, frame: Array) -> None:
        if self._seen % self._skip == 0 and len(self._frames) < GIF_FRAMES:
            image = Image.fromarray(_as_bytes(frame))
            image.thumbnail((GIF_WIDTH, image.height))
            self._frames.append(image.quantize(64, Image.Quantize.FASTOCTREE))
        self._seen += 1

    def encode(self) -> bytes:
        output = io.BytesIO()
        first, *rest = self._frames
        first.save(output, "GIF", save_all=True, append_images=rest, duration=self._milliseconds, loop=0)
        return output.getvalue()


@contextlib.contextmanager
def writer(path: Path, rate: float) -> Iterator[Callable[[Array], None]]:
    """Gives a function that takes each frame. The file appears only once it is whole."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        partial = Path(scratch, "video" + path.suffix.lower())
        if partial.suffix == ".gif":
            gif = Gif(rate)
            yield gif.add
            partial.write_bytes(gif.encode())
        else:
            with needing_extra("video", "An MP4"):
                import imageio
                import imageio_ffmpeg  # noqa: F401 (imageio would miss it only at the first frame)
            with imageio.get_writer(partial, fps=rate, macro_block_size=2) as movie:
                yield lambda frame: movie.append_data(_as_bytes(frame))
        partial.replace(path)


def _as_bytes(frame: Array) -> Array:
    return frame if frame.dtype == np.uint8 else (frame * (255 if frame.dtype.kind == "f" else 1)).astype(np.uint8)
