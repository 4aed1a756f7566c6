"""Configs that come from a run directory: what they may run, and what a resume may change in them."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rltrain.config import trees, yaml_files
from rltrain.config.compose import GROUPS, resolve
from rltrain.config.overrides import PATH_KEYS, Overrides
from rltrain.config.sources import RENAMED
from rltrain.config.trees import ABSENT, Config
from rltrain.config.upgrades import upgrade
from rltrain.errors import UsageError

BUILT_IN = {
    f"rltrain.{package}.{name}"
    for package, names in {
        "agents": "DQN SAC DDPG PPO",
        "buffers": "UniformReplay PrioritizedReplay Rollout",
        "envs": "EnvFactory Atari KeepFeatures",
        "networks": "Network ScalarHead CategoricalHead QuantileHead auto_encoder NatureCNN ImpalaCNN GridCNN",
        "optimizers": "Adam AdamW RMSprop SGD",
        "schedules": "Schedule",
        "training": "Settings",
    }.items()
    for name in names.split()
}
"""Exact names: a prefix such as `rltrain.` would also reach every module that rltrain imports."""

INVOCATION = (*PATH_KEYS, "trust_code")
"""These say how one command was run, not what the run is. Their saved values are never acted on."""

FIXED = (
    *("seed", "network", "choices", "preset", "trainer.actors"),
    *(f"env.{key}" for key in ("_target_", "id", "num_envs", "wrappers", "frame_stack", "action_mask", "atari")),
    *(f"buffer.{key}" for key in ("_target_", "capacity", "rollout_steps")),
    *(f"agent.head.{key}" for key in ("_target_", "atoms", "v_min", "v_max", "quantiles")),
    *(f"agent.{key}" for key in ("_target_", "optimizer._target_", "dueling", "noisy", "noisy_sigma", "shared_torso")),
    *(f"agent.{key}" for key in ("noise_hold", "average_rate")),
    *(f"agent.{key}" for key in ("twin_critics", "actor_hidden", "critic_hidden", "learn_temperature")),
    *(f"agent.{key}" for key in ("state_dependent_std", "initial_std", "min_std", "max_std")),
    *(f"agent.{key}" for key in ("normalize_observations", "normalize_rewards", "reward_clip", "reward_scale")),
)
"""The shapes or the meaning of a snapshot's contents depend on these."""

WEIGHTS_NEED = (
    *("network.hidden", "network.layer_norm", "agent.normalize_observations"),
    *(f"agent.head.{key}" for key in ("atoms", "v_min", "v_max")),
)
"""What presets set that decides whether one run's weights fit another."""

GROWING = ("trainer.total_steps", "trainer.max_updates", "trainer.max_minutes", "trainer.stop_at_return")


def parse(data: bytes, path: Path) -> Config:
    config = yaml_files.parse(yaml_files.decode(data, path), path)
    if not all(isinstance(config.get(key), dict) for key in (*GROUPS, "choices")):
        raise UsageError(f"{path} is not the whole config of a run.")
    return upgrade(config)


def foreign_code(config: Config, sections: Sequence[str] | None = None) -> list[str]:
    """What the config, or these sections of it, would import or call beyond the built-in parts."""

    def walk(node: Any) -> Iterator[str]:
        if isinstance(node, dict):
            if "_target_" in node and str(node["_target_"]) not in BUILT_IN:
                yield str(node["_target_"])
            if ":" in str(node.get("id")):  # An env's module.
                yield str(node["id"]).rpartition(":")[0]
            if node.get("actor_backend") == "ray":  # Its answers are pickles.
                yield "a Ray cluster"
            yield from walk(list(node.values()))
        elif isinstance(node, list | tuple):
            for child in node:
                yield from walk(child)
        elif "${" in str(node):
            yield str(node)

    chosen = [key for key in config if key not in INVOCATION] if sections is None else sections
    return sorted(set(walk([config[key] for key in chosen])))


def require_trust(names: Sequence[str], path: Path, permission: str) -> None:
    if names:
        raise UsageError(
            f"The config saved in {path} names code that is not part of rltrain: {', '.join(names)}. "
            f"None of it has been run. If you trust it, add {permission}."
        )


def with_overrides(saved: Config, given: Overrides, path: Path) -> Config:
    """The saved config under a resume's command line."""
    for group in given.choices:
        old, new = saved["preset"] if group == "preset" else saved["choices"].get(group), given.choice(group)
        if RENAMED.get(str(new), new) not in (old, "auto"):
            raise UsageError(f"This run has {group}={old}, which a resume cannot change to {new}. Start a new run.")
    config = copy.deepcopy(saved) | dict.fromkeys(PATH_KEYS) | {"trust_code": False}
    given.apply(config)
    if config["trust_code"] is not True:
        require_trust(sorted(set(foreign_code(saved)) & set(foreign_code(config))), path, "trust_code=true")
    return resolve(config)


def changes(old: Config, new: Config) -> dict[str, tuple[Any, Any]]:
    return {key: pair for key, pair in trees.differences(old, new).items() if not trees.within(key, *INVOCATION)}


def show(changed: dict[str, tuple[Any, Any]]) -> list[str]:
    def text(value: Any) -> str:
        return "(not set)" if value is ABSENT else yaml_files.dump_inline(value)

    return [f"{key}: {text(old)} -> {text(new)}" for key, (old, new) in changed.items()]


def check_resumable(saved: Config, config: Config) -> None:
    fixed = (*FIXED, "agent.temperature") if saved["agent"].get("learn_temperature") else FIXED
    if refused := {key: pair for key, pair in changes(saved, config).items() if trees.within(key, *fixed)}:
        raise UsageError(
            f"A resume cannot change what the snapshot's contents depend on ({'; '.join(show(refused))}). "
            "Leave that out, or start a new run, with init_from= if the network stays the same."
        )


def check_same_run(saved: Config, config: Config, path: Path) -> None:
    """A command may continue the run in its `run_dir` if it differs by no more than larger budgets."""

    def grows(key: str, old: Any, new: Any) -> bool:
        return key in GROWING and (new is None or (isinstance(old, int | float) and new > old))

    if different := {key: pair for key, pair in changes(saved, config).items() if not grows(key, *pair)}:
        lines = show(different)
        shown = "\n  ".join(lines[:12] + [f"and {len(lines) - 12} more"] * (len(lines) > 12))
        raise UsageError(
            f"{path} holds a run with a different config:\n  {shown}\n"
            "Choose another run_dir, or use resume= to change settings of that run."
        )
