"""The only code that knows older stored forms. Each function gives today's form, which all other code indexes strictly.

Format 1 grew over time, so any of its later keys may be missing. What it gets in their place leaves the run as it was.
A run's config.yaml and summary.json carry no format number, and are completed whenever they are read.
Nothing here imports torch, or anything that a config names.
"""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from rltrain.types import State

COLUMNS = "episode", "time", "observation", "action", "reward", "terminated"
NEWER_DATA: State = {
    "check_rewards": True,
    "columns": dict.fromkeys((*COLUMNS, "metrics", "action_mask", "action_low", "action_high")),
    "categories": {},
    "decimal": None,
}
# Each group's newer settings. A class may be a user's own, so it is known by a key that its family has always had.
SETTINGS: dict[tuple[str, str], State] = {
    ("agent", "reward_scale"): {"scale_rewards": False, "forgetting": 0.0, "average_rare_losses": False},
    ("agent", "clip_range"): {"ordered_choices": False},
    ("agent", "noisy_sigma"): {
        "noise_hold": 0,
        "average_rate": None,
        "random_hold": 1,
        "holding_envs": 1.0,
        "munchausen": False,
        "munchausen_alpha": 0.9,
        "munchausen_tau": 0.03,
        "munchausen_clip": 1.0,
    },
    ("agent", "twin_critics"): {
        "critics": None,
        "dropped_quantiles": None,
        "batch_norm": False,
        "batch_renorm": False,
        "target_critics": True,
        "average_rate": None,
        "random_hold": 1,
        "holding_envs": 1.0,
        "sequence_length": 8,
        "burn_in": 4,
    },
    ("agent", "target_noise_clip"): {"saturation_penalty": 0.0},
    ("agent", "learn_temperature"): {"choice_entropy": 0.2},
    ("network", "layer_norm"): {"residual": False, "expansion": 4, "set_width": 48, "set_rounds": 2},
    ("env", "frame_stack"): {
        "on_error": None,
        "step_timeout": None,
        "max_errors": 100,
        "metrics": {},
        "vector": False,
        "workers": "auto",
        "history": 0,
        "clock": None,
        "finite_horizon": False,
        "subtract_idle": False,
        "action_bounds": True,
        "observation_names": None,
        "action_names": None,
        "sets": [],
        "action_picks": None,
        "set_room": {},
        "teams": {},
        "opponents": {},
        "game": "auto",
    },
    ("data", "share"): NEWER_DATA,
    ("trainer", "total_steps"): {
        "objective": "return",
        "baselines": [],
        "trackers": [],
        "constraints": {},
        "sparring": 0.25,
        "central_critic": True,
    },
}
SECTIONS: State = {
    "candidates": {},
    "eval_env": {"id": None, "kwargs": {}, "wrappers": None, "max_episode_steps": None},
    "data": {
        "path": None,
        "share": 0.5,
        "clone_updates": "auto",
        "imitation": 0.0,
        "held_out": 0.05,
        **NEWER_DATA,
    },
}
SUMMARY: State = {
    "objective": "return",
    "metrics": {},
    "success_interval": None,
    "training_metrics": {},
    "baselines": {},
    "diagnosis": {},
    "env_errors": 0,
    "env_code": None,
    "renders": False,
    "threads": None,
    "chosen": None,
    "candidates": [],
    "constraints": {},
    "constraints_met": None,
    "game": None,
    "matches": [],
}
ALONE: State = {"candidate": None, "earlier_steps": 0, "hands_over_best": False}  # Such a run hands over its newest.
EPISODE: State = {"failed": False, "usage": None, "generators": {}, "metrics": {}, "idle": []}
NORMALIZER = "reward_normalizer."  # Format 1 had a second way to scale PPO's rewards, by a standard deviation.
SCALE = "return_scale._extra_state"
REACH = 4.0  # Scaled returns of this size set the factor of `ReturnScale`.


def config(stored: State) -> State:
    for (group, sign), newer in SETTINGS.items():
        if isinstance(stored.get(group), dict) and sign in stored[group]:
            stored = stored | {group: _filled(stored[group], newer)}
    return _filled(stored, SECTIONS)


def summary(stored: State) -> State:
    device = "cuda" if stored.get("backend") == "cuda_graph" else None
    return _filled(stored, SUMMARY | {"best_score": stored.get("best_return_mean"), "device": device})


def manifest(stored: State) -> State:
    if stored["format"] > 1:
        return stored
    if stored["kind"] != "policy":
        return _filled(stored, ALONE)
    return _filled(stored, ALONE | {"score": stored["return_mean"], "value_unit": None})


def spaces(stored: State, version: int) -> State:
    def with_children(actions: State) -> State:
        children = [[key, with_children(child)] for key, child in actions.get("children", [])]
        return actions | unnamed | {"children": children}

    unnamed: State = {"names": [], "labels": []}
    if version > 1:
        return stored
    mask_path = {None: [], "method": ["action_masks"]}.get(stored["mask_source"], ["action_mask"])
    newer = {"actions": with_children(stored["actions"]), "mask_path": mask_path, "mask_adds": False}
    newer["bounds_source"] = None
    return stored | newer | {"leaves": [leaf | unnamed | {"origin": []} for leaf in stored["leaves"]]}


def state(stored: State, version: int) -> State:
    if version > 1:
        return stored
    return stored | {"trainer": _trainer(stored["trainer"]), "recorder": _recorder(stored["recorder"])}


def tensors(stored: State, version: int) -> State:
    """The reward scale goes on from the standard deviation that rewards were divided by."""
    if version > 1:
        return stored
    if (scale := stored.get(SCALE)) is not None:  # It did not keep the two largest rewards.
        return stored | {SCALE: scale.new_tensor(np.insert(scale.numpy(), 3, [0.0, 0.0]))}
    if (std := _reward_std(stored)) is None:
        return stored
    like = stored[f"{NORMALIZER}moments._extra_state"]
    scale = like.new_tensor([1 / std, REACH * std, REACH * std, 0, 0] if std else [0.0] * 5)
    kept = {name: tensor for name, tensor in stored.items() if not name.startswith(NORMALIZER)}
    return {SCALE: scale} | kept


def buffer(stored: State, version: int, agent_tensors: Callable[[], State]) -> State:
    """`agent_tensors` reads those as they are stored."""
    if version == 1 and "ends_at_goal" in stored:
        return stored | {"disagreeing": 0.0}
    if version > 1 or not stored.keys() >= {"position", "columns"}:
        return stored
    columns = list(stored["columns"])
    place = len(columns) // 2 - 1  # The rewards follow the observations and the actions.
    reward = columns[place] if isinstance(columns[place], np.ndarray) else np.concatenate(list(columns[place].blocks()))
    columns[place] = reward * np.float32(_reward_std(agent_tensors()) or 1)
    return _filled(stored, {"idle": np.zeros(reward.shape, bool)}) | {"columns": columns}


def sweep(stored: State, directory: Path) -> State:
    return stored if stored["format"] > 1 else stored | {"words": _naming_the_agent(stored["words"], directory)}


def study_words(stored: Sequence[str], present: Sequence[str], directory: Path) -> list[str]:
    """The sorted words that all of a study's trials share, for comparing with the `present` ones."""
    words = [word for word in stored if word.partition("=")[0].lstrip("+~").strip() != "trust_code"]
    return sorted(_naming_the_agent(words, directory) if "agent=dqn" in present else words)


def _filled(stored: State, newer: State) -> State:
    return stored | {key: copy.deepcopy(value) for key, value in newer.items() if key not in stored}


def _trainer(old: State) -> State:
    old = _filled(old, {"owed": 0, "lessons": None, "evaluation_metrics": {}})
    earlier = {"earlier": dict.fromkeys(old["counters"], 0), "limits": None}
    loop, chores = old["seconds"]
    return {
        key: old[key] for key in ("done_at", "reason", "stopping", "returns", "evaluation_metrics", "callbacks")
    } | {
        "learner": {key: old[key] for key in ("counters", "refill_from", "owed", "metrics", "lessons")} | earlier,
        "earlier_errors": 0,
        "seconds": {"loop": loop, "chores": chores},
        "collector": _collector(old["collector"]),
        "generators": old.get("generators") or {"torch": old["torch_rng"]},
    }


def _collector(old: State) -> State:
    """It is that of separate envs, of a vector env, of actors, or of a run with no env."""
    old = _filled(old, {"errors": 0, "chosen": None, "cut": [], "greedy": None})
    if "episodes" in old:
        return old | {"episodes": [_filled(episode, EPISODE) for episode in old["episodes"]]}
    lanes = {key: old.pop(key) for key in ("idle", "scores", "lengths", "totals", "env", "parts") if key in old}
    return old | {"lanes": lanes or None}


def _recorder(old: State) -> State:
    highest = old["summary"]["best_return_mean"]
    facts = _filled(old.get("best_facts") or {}, {"return_mean": highest, "score": highest, "value_unit": None})
    facts |= {"candidate": None, "earlier_steps": 0, "returns": [], "metrics": [], "length": None}
    return {
        "summary": summary(old["summary"]),
        "events": old["events"],
        "scores": _filled(old.get("scores", {}), {"curve": [], "names": [], "recent": []}),
        "best": old["best"] and {"counters": old["best"], **facts},
        "finalists": [],
        "chooses": False,
        "turns": {"current": None, "winner": None, "taken": {}, "shelf": {}},
    }


def _reward_std(stored: State) -> float | None:
    """0 if it had seen no reward."""
    if f"{NORMALIZER}moments._extra_state" not in stored:
        return None
    count, _, squares = stored[f"{NORMALIZER}moments._extra_state"].flatten().tolist()
    return count and (squares / count + 1e-8) ** 0.5


def _naming_the_agent(words: Sequence[str], directory: Path) -> list[str]:
    """A command that named no agent could get dqn. The runs that it began show whether it did."""
    if any(str(word).partition("=")[0] == "agent" for word in words):
        return list(words)
    agents = {_agent_of(path) for pattern in ("*/config.yaml", "*/*/config.yaml") for path in directory.glob(pattern)}
    return ["agent=dqn", *words] if agents - {None} == {"dqn"} else list(words)


def _agent_of(path: Path) -> Any:
    try:
        return str(yaml.safe_load(path.read_bytes())["choices"]["agent"])
    except (OSError, yaml.YAMLError, KeyError, TypeError, RecursionError):  # Its own job will report that.
        return None
