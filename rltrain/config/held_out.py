"""`eval_env`: where the env that evaluates differs from the one that trains."""

import copy

from rltrain.config.trees import Config


def for_evaluation(config: Config) -> Config:
    """The same config, with evaluation's env as its `env`."""
    return config | {"env": changed_env(config["env"], config["eval_env"])}


def differs(config: Config) -> bool:
    return for_evaluation(config)["env"] != config["env"]


def changed_env(env: Config, changes: Config) -> Config:
    """Arguments are merged, except that those of one env are not given to another."""
    given = {key: value for key, value in changes.items() if value is not None}
    inherited = env["kwargs"] if given.get("id", env["id"]) == env["id"] else {}
    given |= {"set_room": {}} if given.get("kwargs") and env["restore"] != "reset" else {}  # Its sets may be larger.
    return copy.deepcopy(env | given | {"kwargs": inherited | given.get("kwargs", {})})
