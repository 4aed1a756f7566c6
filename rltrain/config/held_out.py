"""`eval_env`: where the env that evaluates differs from the one that trains."""

import copy

from rltrain.config.trees import Config

UNSET: Config = {"id": None, "kwargs": {}, "wrappers": None, "max_episode_steps": None}


def for_evaluation(config: Config) -> Config:
    """The same config, with evaluation's env as its `env`."""
    return config | {"env": changed_env(config["env"], config.get("eval_env") or {})}


def changed_env(env: Config, changes: Config) -> Config:
    """Arguments are merged, except that those of one env are not given to another."""
    given = {key: value for key, value in changes.items() if value is not None}
    inherited = env["kwargs"] if given.get("id", env["id"]) == env["id"] else {}
    return copy.deepcopy(env | given | {"kwargs": inherited | given.get("kwargs", {})})
