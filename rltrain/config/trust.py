"""What a stored config would run beyond rltrain's own parts. None of that runs without the user's permission."""

import functools
import re
from collections.abc import Collection, Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from rltrain.config import own_runs, trees
from rltrain.config.overrides import INVOCATION
from rltrain.config.signatures import GROUPS
from rltrain.config.trees import Config
from rltrain.errors import UsageError
from rltrain.measures import RANDOM
from rltrain.trackers import BUILT_IN as TRACKERS
from rltrain.types import GIVEN_OBJECT


@functools.cache
def built_in() -> frozenset[str]:
    """Each `_target_` in the packaged groups. A prefix such as `rltrain.` would also reach all that rltrain imports."""
    folder = Path(str(resources.files("rltrain.conf")))
    text = "\n".join(path.read_text("utf-8") for group in GROUPS for path in (folder / group).rglob("*.yaml"))
    return frozenset(re.findall(r"_target_: (rltrain\.[\w.]+)", text))


def foreign_code(config: Config, sections: Sequence[str] | None = None) -> set[str]:
    """What the config, or these sections of it, would import or call beyond the built-in parts."""
    chosen = [key for key in config if key not in INVOCATION] if sections is None else sections
    found = set(_walk([config[key] for key in chosen]))
    trainer = config.get("trainer") if "trainer" in chosen else None
    found |= {name for name in _texts(trees.get(trainer, "baselines")) if name != RANDOM}
    env = config.get("env") if "env" in chosen else None
    found |= {name for name in _texts(trees.get(env, "opponents")) if name != RANDOM}
    for own in config["candidates"].values() if isinstance(config.get("candidates"), dict) else ():
        found |= foreign_code(own, [key for key in chosen if key in own]) if isinstance(own, dict) else set()
    # A tracker sends the run elsewhere, under the user's account.
    return found | {f"the tracker {name}" for name in _texts(trees.get(trainer, "trackers")) if name in TRACKERS}


def is_needed(names: Collection[str], path: Path, content: Config) -> bool:
    """Whether running this code of the `content` that is stored at `path` takes a permission."""
    return bool(names) and not own_runs.knows(path, content, names)


def require(names: Collection[str], path: Path, content: Config, permission: str = "trust_code=true") -> None:
    if is_needed(names, path, content):
        raise UsageError(
            f"The config saved in {path} names code that is not part of rltrain: {', '.join(sorted(names))}. "
            f"None of it has been run. If you trust it, add {permission}."
        )


def _texts(node: Any) -> Iterator[str]:
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _texts(child)
    elif isinstance(node, str | bytes):
        yield node if isinstance(node, str) else node.decode(errors="replace")


def _walk(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if "_target_" in node and str(node["_target_"]) not in built_in():
            yield str(node["_target_"])
        env_id = str(node.get("id"))  # An env in a module, or Shimmy's, whose arguments name one.
        if re.search(r":|^GymV\d", env_id) and not re.fullmatch(rf"{GIVEN_OBJECT}:\w+", env_id):
            yield env_id
        if node.get("actor_backend") == "ray":  # Its answers are pickles.
            yield f"a Ray cluster ({node.get('ray_address') or 'no address'})"
        yield from _walk(list(node.values()))
    elif isinstance(node, list | tuple):
        for child in node:
            yield from _walk(child)
    elif "${" in str(node):
        yield str(node)
