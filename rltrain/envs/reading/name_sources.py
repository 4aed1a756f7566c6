"""Finding the names of an env's inputs and actions, in its settings or else in its metadata."""

from collections.abc import Mapping
from typing import Any

from rltrain.envs.making.wrappers import Env, translators
from rltrain.errors import UsageError
from rltrain.spaces import Spaces, leaves_of, names


def with_names(spaces: Spaces, settings: Mapping[str, Any], env: Env | None = None) -> Spaces:
    for key in ("observation_names", "action_names"):
        given = env.metadata.get(key) if env is not None and settings[key] is None else settings[key]
        if given is None or (isinstance(given, list) and not given):
            continue
        try:
            if key == "action_names":
                spaces = names.with_action_names(spaces, given)
            else:
                whole = spaces.observed if env is None else leaves_of(env.observation_space)
                spaces = names.with_observation_names(spaces, given, whole)
        except ValueError as error:
            if env is None or settings[key] is not None:
                raise UsageError(f"env.{key} {error}.") from error
            if not translators(env):  # Otherwise they are those of the env beneath a wrapper.
                raise UsageError(f"The env's metadata[{key!r}] {error}. Correct it, or set env.{key}=[].") from error
    return spaces
