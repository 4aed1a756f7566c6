"""The state of a vector env, where it can be saved."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

from rltrain.envs.making.vector import Vector
from rltrain.envs.stepping import restoring
from rltrain.types import State, Stateful

# The attributes that hold the state of Gymnasium's own classes.
ARRAYS = {CartPoleVectorEnv: ("state", "steps", "prev_done"), gym.vector.SyncVectorEnv: ("_autoreset_envs",)}


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, then the env itself."""
    yield env
    if isinstance(env, gym.vector.VectorWrapper):
        yield from layers(env.env)


def can_be_saved(env: Vector) -> bool:
    base = env.unwrapped
    return isinstance(base, Stateful) or (type(base) in ARRAYS and all(map(restoring.restores_itself, _inner(base))))


def prepare(env: Vector) -> None:
    for one in _inner(env.unwrapped):
        restoring.prepare(one)


def save(env: Vector) -> State:
    base = env.unwrapped
    inner = _inner(base)
    return {
        "layers": [layer.state_dict() if isinstance(layer, Stateful) else None for layer in layers(env)],
        "arrays": {name: getattr(base, name) for name in ARRAYS.get(type(base), ())},
        "inner": list(map(restoring.save_layers, inner)),
        "rng": None if inner else base.np_random.bit_generator.state,
    }


def load(env: Vector, state: State) -> None:
    """After a reset."""
    base = env.unwrapped
    for layer, own in zip(layers(env), state["layers"], strict=True):
        if own is not None:
            layer.load_state_dict(own)
    for name, array in state["arrays"].items():
        setattr(base, name, np.array(array))
    for one, own in zip(_inner(base), state["inner"], strict=True):
        restoring.load_layers(one, own)
    if state["rng"]:
        base.np_random.bit_generator.state = state["rng"]


def _inner(base: Vector) -> list[Any]:
    return base.envs if isinstance(base, gym.vector.SyncVectorEnv) else []
