"""Calling the classes that one group of a checked config names."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from rltrain.config import trees
from rltrain.config.trees import Config
from rltrain.errors import UsageError, describe_with_place
from rltrain.system.imports import look_here_for

FACTORIES = ("agent", "buffer", "agent.optimizer", "network.encoder")
"""These, and each of `env.wrappers`, are called later with more arguments, so they need no `_partial_: true`."""


def build_group(config: Config, group: str) -> Any:
    section = {group: copy.deepcopy(config[group])}
    for _, part in trees.parts(section):
        look_here_for(str(part["_target_"]))
    wrappers = [f"env.wrappers.{i}" for i in range(len(config["env"]["wrappers"]))] if group == "env" else []
    for key in (*FACTORIES, *wrappers):
        node = trees.get(section, key)
        if isinstance(node, dict) and "_target_" in node:
            node["_partial_"] = True
        elif trees.within(key, group) and node is not trees.ABSENT and (node is not None or key != "network.encoder"):
            raise UsageError(f"{key} needs a _target_, as in {key}={{_target_:my_module.MyClass}}.")
    with blaming(group):
        return instantiate(section[group], _convert_="all")


@contextmanager
def blaming(group: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        cause = error.__cause__ if isinstance(error, InstantiationException) and error.__cause__ else error
        if isinstance(cause, UsageError):
            raise cause from None
        raise UsageError(f"Could not build the {group} from its settings ({describe_with_place(cause)}).") from error
