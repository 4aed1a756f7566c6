"""Giving an Atari game its preprocessing and its protocol, however its id was set."""

from rltrain.config import trees
from rltrain.config.files import ConfigFiles
from rltrain.config.sources import family
from rltrain.config.trees import Config


def fit_to_game(files: ConfigFiles, config: Config, env: Config, users: list[str]) -> None:
    """This changes `config`. `env` has the command line's values too, and `users` the keys that the user set."""
    env_id = str(env.get("id"))
    if family(env_id) != "atari" or "env.atari" in users:
        return
    kwargs = env["kwargs"] if isinstance(env.get("kwargs"), dict) else {}
    values = {}
    if trees.get(config, "env.atari") is None:
        if env.get("wrappers") or "frameskip" in kwargs:  # The user preprocesses it.
            return
        values = dict(trees.leaves(files.read("env/atari"), "env"))
    if env_id.endswith("-v4"):  # These ids stand for the papers' protocol: no sticky actions, but random starts.
        values |= {"env.atari.sticky_actions": 0.0, "env.atari.noop_max": 0 if kwargs.get("obs_type") == "ram" else 30}
    for key, value in values.items():
        if key not in users or trees.get(config, key) is trees.ABSENT:
            trees.put(config, key, value)
