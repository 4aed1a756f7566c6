"""Bringing a config that an earlier release wrote up to date."""

from typing import Any

from rltrain.config.trees import Config

ADDED: dict[tuple[str, ...], dict[str, Any]] = {
    ("actor_period", "target_noise", "target_noise_clip"): {"saturation_penalty": 0.0},
    ("dueling", "noisy_sigma", "target_period", "burn_in"): {"noise_hold": 0, "average_rate": None},
}
"""The agents' settings that saved configs may lack, each with the value that leaves such a run as it was.

A family is known by settings that it alone has, not by its `_target_`, which may be a user's subclass.
"""


def upgrade(config: Config) -> Config:
    agent = config.get("agent")
    for marks, added in ADDED.items():
        if isinstance(agent, dict) and all(key in agent for key in marks):
            for key, value in added.items():
                agent.setdefault(key, value)
    return config
