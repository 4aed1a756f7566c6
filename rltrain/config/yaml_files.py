"""Reading and writing YAML as people save it, within limits."""

import re
from pathlib import Path
from typing import Any

import yaml
from omegaconf._utils import get_omega_conf_dumper, get_yaml_loader

from rltrain.errors import UsageError
from rltrain.text.decoding import decoded

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 20_000
FAST_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return decode(file.read(MAX_BYTES + 1), path)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error


def decode(data: bytes, path: Path) -> str:
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for a config file.")
    return decoded(data, path)


def parse(text: str, path: Path, quickly: bool = False) -> dict[str, Any]:
    content = parse_any(text, path, quickly)
    if not isinstance(content, dict | None):
        raise UsageError(f"{path}, line 1: a config file must hold `key: value` lines.")
    return content or {}


def parse_any(text: str, path: Path, quickly: bool = False) -> Any:
    """Plain data: no interpolation is resolved. Only what `dump` wrote reads the same `quickly`."""
    try:
        _check_size(text, path)
        return yaml.load(text, FAST_LOADER if quickly else get_yaml_loader())
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = f"not valid YAML ({error.problem})"
        if "nesting depth" in problem:  # The scanner reads ahead, and can meet its own limit first.
            problem = f"a config may have at most {MAX_DEPTH} levels"
        for number in {place.line for place in (error.problem_mark, error.context_mark) if place}:
            _refuse_odd_spaces(text, number, "\t\xa0", path)
        raise UsageError(f"{path}, line {mark.line + 1 if mark else 1}: {problem}.") from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UsageError(f"{path}, line {line}: a character that YAML does not allow. Save it as UTF-8.") from error


def refuse_no_break_spaces(text: str, path: Path) -> None:
    """One that was pasted in place of a space is valid YAML, but becomes part of a key or a value."""
    for number, line in enumerate(text.split("\n")):
        if re.match(r"[ -]*\xa0|[^#'\"]*(:\xa0|[ ,\[{]\xa0|\xa0[ ]*(#|$))", line):
            _refuse_odd_spaces(text, number, "\xa0", path)


def _refuse_odd_spaces(text: str, number: int, characters: str, path: Path) -> None:
    line = "".join(text.split("\n")[number : number + 1])
    for character in characters:
        if character in line.partition("#")[0]:
            name = "a tab" if character == "\t" else "a no-break space"
            raise UsageError(
                f"{path}, line {number + 1}: column {line.index(character) + 1} has {name}, which YAML does not take "
                "for a space. Type plain spaces there."
            )


def dump(config: Any) -> str:
    return yaml.dump(config, Dumper=get_omega_conf_dumper(), sort_keys=False, allow_unicode=True, width=1000)


def _check_size(text: str, path: Path) -> None:
    """Count from the parser's events, so that nothing is expanded or recursed into before it is known to be small."""
    values = 0
    anchors = {}  # An anchor's number of values, and its depth.
    opened: list[list[Any]] = [[None, 0, 0]]  # The anchor, the count at its start, and the depth inside so far.
    for event in yaml.parse(text, FAST_LOADER):
        depth = 0
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append([event.anchor, values, 0])
            anchors[event.anchor] = MAX_VALUES, 0  # Until it is closed, an alias to it would never end.
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start, inside = opened.pop()
            depth = inside + 1
            anchors[anchor] = values - start, depth
        elif isinstance(event, yaml.AliasEvent | yaml.ScalarEvent):
            if isinstance(event, yaml.ScalarEvent):
                anchors[event.anchor] = 1, 0
            count, depth = anchors.get(event.anchor, (1, 0))
            values += count
        opened[-1][2] = max(opened[-1][2], depth)
        if values > MAX_VALUES or len(opened) - 1 + depth > MAX_DEPTH:
            limit = f"{MAX_VALUES:,} values, with aliases expanded" if values > MAX_VALUES else f"{MAX_DEPTH} levels"
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise UsageError(f"{path}, line {line}: a config may have at most {limit}.")


def dump_inline(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=1000).strip()[1:-1]
