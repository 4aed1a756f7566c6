"""`rltrain evaluate --trace`: a table with a row for each step."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rltrain.archives import write_atomically
from rltrain.envs.making.tape import Taped
from rltrain.spaces import Spaces, names
from rltrain.text.escapes import as_cell

OUTCOMES = ("reward", "terminated", "truncated")


def write_trace(path: Path, episodes: Sequence[Taped], spaces: Spaces) -> None:
    inputs, outputs = names.inputs(spaces), names.outputs(spaces.actions)
    keys = list(dict.fromkeys(key for episode in episodes for info in episode.infos for key in info))
    header = ["episode", "step"]
    for kind, own in ("observation", [x.name for x in inputs]), ("action", [x.name for x in outputs]), ("info", keys):
        taken = {*header, *OUTCOMES}
        header += OUTCOMES if kind == "info" else ()
        header += [f"{kind}.{name}" if name in taken else name for name in own]

    def rows() -> Iterator[Sequence[Any]]:
        yield header
        for number, episode in enumerate(episodes):
            columns = [_shown(x, episode.input(x)) for x in inputs] + [_shown(x, episode.action(x)) for x in outputs]
            for step, (*cells, reward, info) in enumerate(zip(*columns, episode.rewards, episode.infos, strict=True)):
                is_last = step == len(episode.rewards) - 1
                ends = is_last and episode.terminated, is_last and not episode.terminated
                yield [number, step, *cells, reward, *ends, *map(info.get, keys)]

    output = io.StringIO()
    csv.writer(output).writerows([as_cell(x) if isinstance(x, str) else x for x in row] for row in rows())
    write_atomically(path, output.getvalue().encode(errors="replace"))


def _shown(element: names.Element, values: Any) -> Sequence[Any]:
    return list(map(element.label, values)) if element.labels else values
