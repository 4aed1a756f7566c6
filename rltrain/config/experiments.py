"""One file that says what a command line would, and finding the line of it that a mistake is on."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from rltrain.config import overrides, spelling, trees, yaml_files
from rltrain.config.files import ConfigFiles
from rltrain.config.signatures import GROUPS
from rltrain.errors import UsageError
from rltrain.system.paths import absolute


class Line(NamedTuple):
    word: str
    place: str

    @property
    def key(self) -> str:
        return _key(self.word)


@contextlib.contextmanager
def expanded(files: ConfigFiles, words: Sequence[str], sweeping: bool = False) -> Iterator[list[str]]:
    """The words, with each experiment file's in its place. A `UsageError` in the block gets that file's line.

    A file that `+experiment=` names stays Hydra's to read if it is written in Hydra's way.
    """
    typed = []
    lines: list[Line] = []
    hydras: list[Line] = []
    for word in words:
        if match := re.fullmatch(r"\+?experiment=([\w./-]+)", word):
            path = _find(files, match[1].removesuffix(".yaml"))
            if is_plain(path):
                lines += _read(path, files, sweeping)
            else:
                typed.append(f"+{word.lstrip('+')}")
                with contextlib.suppress(UsageError):
                    hydras += _read(path, files, sweeping=False)
        elif word.lower().endswith((".yaml", ".yml")) and ("=" not in word or Path(word).is_file()):
            lines += _read(absolute(word), files, sweeping)
        else:
            typed.append(word)
    replaced = {_key(overrides.as_choice(word, files.is_group)) for word in typed}
    lines = [line for line in {line.key: line for line in lines}.values() if line.key not in replaced]
    try:
        yield [*(line.word for line in lines), *typed]
    except UsageError as error:
        suspects = [line for line in (*lines, *hydras) if line.key not in replaced and _is_named(line, str(error))]
        if not suspects:
            raise
        raise UsageError(f"{max(suspects, key=lambda line: len(line.key)).place}: {error}") from error


def is_plain(path: Path) -> bool:
    """Whether it is written as a command would be, which Hydra would misread."""
    text = yaml_files.read_text(path)
    content = yaml_files.parse(text, path)
    if any(isinstance(content.get(group), str) for group in GROUPS):
        return True
    return not content.keys() & {"defaults", "choices"} and "@package" not in text


def _find(files: ConfigFiles, name: str) -> Path:
    path = Path(files.config_dir or "DIR", "experiment", f"{name}.yaml")
    if files.config_dir is None or not path.is_file():
        fix = "Add --config-dir DIR" if files.config_dir is None else "Check the name"
        raise UsageError(f"There is no file {path} for +experiment={name}. {fix}, or give the file's path by itself.")
    return path


def _read(path: Path, files: ConfigFiles, sweeping: bool) -> list[Line]:
    text = yaml_files.read_text(path)
    yaml_files.refuse_no_break_spaces(text, path)
    content = yaml_files.parse(text, path)
    if not content:
        raise UsageError(f"{path} holds no settings. Write lines such as `env: my_module:MyEnv` in it.")
    if "choices" in content:
        raise UsageError(f"{path} is a run's whole config. Use --config-dir {path.parent} --config-name {path.stem}.")
    nodes = dict(_nodes(yaml.compose(text, yaml.SafeLoader), ""))
    settings = [("defaults", *choice) for choice in _choices_in(content.pop("defaults", None))]
    settings += [(key, key, value) for key, value in spelling.flatten(content, files.is_group)]
    lines = []
    for written, key, value in settings:
        while written not in nodes and "." in written:  # It came with an alias.
            written = written.rpartition(".")[0]
        number, is_quoted = nodes.get(written, (1, False))
        place = f"{path}, line {number}"
        try:
            word = None if is_quoted else _as_sweep(spelling.spell_key(key, files.is_group), value, files, sweeping)
            lines.append(Line(word or spelling.spell(key, value, files.is_group), place))
        except UsageError as error:
            raise UsageError(f"{place}: {error}") from error
    return lines


def _choices_in(defaults: Any) -> Iterator[tuple[str, Any]]:
    """Those of Hydra's defaults list."""
    for entry in defaults if isinstance(defaults, list) else [defaults]:
        if isinstance(entry, dict):
            yield from ((str(group).removeprefix("override ").lstrip("/"), name) for group, name in entry.items())
        elif entry not in (None, "_self_", "config", "/config"):
            raise UsageError(f"An experiment file cannot build on {entry}. Give both files, one after the other.")


def _as_sweep(key: str, value: Any, files: ConfigFiles, sweeping: bool) -> str | None:
    """Several values, as on a command line. A seed or a group cannot hold a list, so there a list is several too."""
    takes_one = key == "seed" or files.is_group(key)
    if isinstance(value, list) and takes_one:
        return f"{key}={','.join(spelling.spell_value(key, item) for item in value)}"
    if isinstance(value, str) and (sweeping or takes_one) and key not in overrides.PATH_KEYS:
        with contextlib.suppress(UsageError):
            if overrides.parse_word(f"{key}={value}").is_sweep_override():
                return f"{key}={value}"
    return None


def _nodes(node: yaml.Node | None, above: str) -> Iterator[tuple[str, tuple[int, bool]]]:
    """Each dotted key, with its line and whether its value is in quotes."""
    for name, child in node.value if isinstance(node, yaml.MappingNode) else []:
        key = trees.join(above, name.value)
        yield key, (name.start_mark.line + 1, bool(getattr(child, "style", None)))
        yield from _nodes(child, key)


def _key(word: str) -> str:
    return word.partition("=")[0].lstrip("+~")


def _is_named(line: Line, message: str) -> bool:
    message = message.partition(" Did you mean")[0]
    key = line.key
    end = r"(?!\w)" if "." in key else r"(?!\.?\w)"
    if "." in key:
        signs = [key, f"'{key.rpartition('.')[2]}'"]
    else:  # A bare word such as "agent" is in many messages.
        value = overrides.unquote(line.word.partition("=")[2])
        signs = [line.word, f"{key}={value}", f"setting {key}"]
        if key == "env":
            signs += [value, value.rpartition(":")[2]]
    return any(re.search(rf"(?<![\w.]){re.escape(sign)}{end}", message) for sign in signs if sign)
