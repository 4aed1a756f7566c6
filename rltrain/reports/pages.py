"""What every HTML page shares. Each is one file that works offline and runs no script."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from rltrain.archives import write_atomically

STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}


def write(path: Path, template: Traversable, **values: Any) -> None:
    templates = jinja2.Environment(autoescape=True)
    base, own = (x.read_text("utf-8") for x in (resources.files(__package__).joinpath("base.html"), template))
    page = templates.from_string(own).render(base=templates.from_string(base), **values)
    write_atomically(path, page.encode(errors="replace"))


@contextlib.contextmanager
def plot_style() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        yield


def encode(figure: Any, kind: str) -> bytes:
    output = io.BytesIO()
    figure.savefig(output, format=kind, dpi=130, metadata={"Software" if kind == "png" else "Creator": None})
    return output.getvalue()


def embedded(figure: Any) -> str:
    return address_of(encode(figure, "svg"))


def address_of(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
