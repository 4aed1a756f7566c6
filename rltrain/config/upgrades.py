"""Bringing a config that an earlier release wrote up to date."""

from typing import Any

from rltrain.config import trees
from rltrain.config.trees import Config

ADDED: dict[str, dict[str, Any]] = {"rltrain.agents.DDPG": {"saturation_penalty": 0.0}}
"""The agents' settings that saved configs may lack, each with the value that leaves such a run as it was."""


def upgrade(config: Config) -> Config:
    for key, value in ADDED.get(str(trees.get(config, "agent._target_")), {}).items():
        config["agent"].setdefault(key, value)
    return config
