"""A config with several candidates. Its `candidates` holds, by name, where each differs from the rest of it."""

import copy

from rltrain.config import trees
from rltrain.config.trees import ABSENT, Config

WHOLE = ("agent", "buffer", "network", "choices", "preset")  # A candidate has all of such a section, or none of it.
BY_KEY = ("env", "trainer")
OWN_BUDGET = ("trainer.total_steps", "trainer.schedule_steps")  # These are the whole run's, outside of `candidates`.


def joined(configs: dict[str, Config], budget: Config) -> Config:
    """The last one's, with the run's `budget` in its trainer."""
    whole = copy.deepcopy(list(configs.values())[-1])
    whole["trainer"] |= budget
    for name, config in configs.items():
        own = whole["candidates"][name] = {key: config[key] for key in WHOLE if config[key] != whole[key]}
        for section in BY_KEY:
            own[section] = {
                key: value
                for key, value in config[section].items()
                if value != whole[section][key] or f"{section}.{key}" in OWN_BUDGET
            }
    return whole


def config_of(config: Config, name: str | None) -> Config:
    """The plain settings that train that candidate by itself."""
    if name is None:
        return config
    own = config["candidates"][name]
    merged = {section: config[section] | own[section] for section in BY_KEY}
    return config | {key: own[key] for key in WHOLE if key in own} | merged | {"candidates": {}}


def keys_for(config: Config, key: str, is_new: bool) -> list[str]:
    """The candidates' own copies of a key. If it `is_new`, a candidate need not have it yet."""
    section = key.partition(".")[0]
    names = config.get("candidates")
    if not isinstance(names, dict) or key in OWN_BUDGET:
        return []
    needed = section if is_new and section in WHOLE else key
    return [f"candidates.{name}.{key}" for name in names if trees.get(names[name], needed) is not ABSENT]
