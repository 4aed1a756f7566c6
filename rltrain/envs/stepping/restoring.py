"""What exact resume needs from an env: episodes that depend only on their seed, or state that can be saved."""

from typing import Any

import gymnasium as gym

from rltrain.envs.making.wrappers import Env, layers
from rltrain.envs.stepping import attributes
from rltrain.types import State, Stateful


def forget_last_episode(env: Env) -> None:
    """Clear what these envs would carry into the next episode, beyond the reach of its seed."""
    base: Any = env.unwrapped
    modules = {kind.__module__ for kind in type(base).__mro__}
    if modules & {"gymnasium.envs.box2d.bipedal_walker", "gymnasium.envs.box2d.car_racing"}:
        import Box2D

        # A used world hands out its bodies' ids in another order, which changes how contacts are solved.
        gravity = tuple(base.world.gravity)
        base._destroy()
        base.world = Box2D.b2World(gravity)
        base.road = None
    elif "minatar.gym" in modules:
        base.game.last_action = 0


def restores_itself(env: Env) -> bool:
    return isinstance(env.unwrapped, Stateful)


def prepare(env: Env) -> None:
    """Call this on a new env, so that what its wrappers change can be told from their settings."""
    for layer in layers(env) if restores_itself(env) else ():
        is_known = isinstance(layer, Stateful | gym.wrappers.TimeLimit | gym.wrappers.FrameStackObservation)
        if isinstance(layer, gym.Wrapper) and not is_known:
            attributes.remember(layer)


def save_layers(env: Env) -> list[State | None]:
    """The state of each layer that has one. It goes with a replay, unless the env restores itself."""
    states: list[State | None] = []
    for layer in layers(env):
        state: State = {"own": layer.state_dict()} if isinstance(layer, Stateful) else {}
        if restores_itself(env):
            if isinstance(layer, gym.wrappers.TimeLimit):
                state["elapsed"] = layer._elapsed_steps
            elif isinstance(layer, gym.wrappers.FrameStackObservation):
                state["frames"] = list(layer.obs_queue)
            elif isinstance(layer, gym.Wrapper) and not state:
                state = {"changed": changed} if (changed := attributes.changed(layer)) else {}
            elif layer is env.unwrapped:
                state["rng"] = layer.np_random.bit_generator.state
        states.append(state or None)
    return states


def load_layers(env: Env, states: list[State | None]) -> None:
    """From the inside out, so that one more or one fewer time limit does not misalign the env's own state."""
    for layer, state in zip(reversed(list(layers(env))), reversed(states), strict=False):
        if state is None and restores_itself(env):
            attributes.restore(layer, {})
        for name, value in (state or {}).items():
            if name == "own":
                layer.load_state_dict(value)
            elif name == "elapsed":
                layer._elapsed_steps = value
            elif name == "changed":
                attributes.restore(layer, value)
            elif name == "frames":
                layer.obs_queue.extend(value)
            else:
                layer.np_random.bit_generator.state = (state or {})["rng"]
