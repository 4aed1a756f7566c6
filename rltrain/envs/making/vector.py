"""Making a vector env from its spec."""

import inspect
import sys
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AutoresetMode, VectorEnv

from rltrain.envs.making.envpool import EnvPool
from rltrain.envs.making.wrappers import Atari
from rltrain.errors import UsageError

Vector = VectorEnv[Any, Any, Any]


def has_no_other_form(spec: EnvSpec) -> bool:
    """It imports nothing, so a class that an id names in text counts only once its module is loaded."""
    maker = spec.entry_point
    if isinstance(maker, str):
        module, _, name = maker.partition(":")
        maker = getattr(sys.modules.get(module), name, maker)
    return maker is None or (isinstance(maker, type) and issubclass(maker, VectorEnv))


def make_vector(
    spec: EnvSpec, count: int, kwargs: dict[str, Any], time_limit: int | None, atari: Atari | None
) -> Vector:
    maker = _load(spec.vector_entry_point or spec.entry_point)
    if atari is not None and str(spec.entry_point).startswith("ale_py."):  # Not all its ids name their vector form.
        maker = _load("ale_py.vector_env:AtariVectorEnv")
    if isinstance(maker, type) and issubclass(maker, gym.Env):
        raise _not_vector(spec)
    if atari is not None and maker is EnvPool:
        return _pooled_atari(spec, count, kwargs, time_limit, atari)
    if atari is not None:
        return _atari(maker, spec, count, kwargs, time_limit, atari)
    kwargs = spec.kwargs | kwargs | {"num_envs": count}
    if time_limit is not None:
        kwargs["max_episode_steps"] = time_limit
    for key, setting in (("num_envs", "env.vector=true"), ("max_episode_steps", "A time limit for a vector env")):
        try:
            inspect.signature(maker).bind_partial(**{key: kwargs[key]} if key in kwargs else {})
        except TypeError as error:
            raise UsageError(f"{setting} needs the class or function behind {spec.id} to take {key}=.") from error
    env = maker(**kwargs)
    if not isinstance(env, VectorEnv):
        raise _not_vector(spec)
    if env.num_envs != count:
        raise UsageError(f"{spec.id} was asked for num_envs={count}, but has {env.num_envs}. Pass that argument on.")
    return env


def autoreset_mode(env: Vector) -> AutoresetMode | None:
    """Gymnasium's own classes share one `metadata` among all their instances, so the attribute comes first."""
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    return mode and AutoresetMode(mode)


def _load(entry: Any) -> Any:
    return load_env_creator(entry) if isinstance(entry, str) else entry


def _not_vector(spec: EnvSpec) -> UsageError:
    return UsageError(f"env.vector=true, but {spec.id} has no vector form. Leave that out, and set only env.num_envs.")


def _atari(
    maker: Any, spec: EnvSpec, count: int, kwargs: dict[str, Any], time_limit: int | None, atari: Atari
) -> Vector:
    """With rltrain's preprocessing in place of its own defaults. Frames are stacked and rewards clipped later."""
    settings = {key: value for key, value in spec.kwargs.items() if key in ("game", "full_action_space")}
    settings |= {"frameskip": atari.frame_skip, "img_height": atari.screen_size, "img_width": atari.screen_size}
    settings |= {"repeat_action_probability": atari.sticky_actions, "noop_max": atari.noop_max}
    settings |= {"stack_num": 1, "reward_clipping": False, "use_fire_reset": False}
    if time_limit is not None:
        settings["max_num_frames_per_episode"] = time_limit * atari.frame_skip
    return _OneFrame(maker(num_envs=count, **settings | kwargs))


def _pooled_atari(spec: EnvSpec, count: int, kwargs: dict[str, Any], time_limit: int | None, atari: Atari) -> Vector:
    """EnvPool begins with one no-op fewer than its `noop_max` at most."""
    settings: dict[str, Any] = {"frame_skip": atari.frame_skip, "noop_max": atari.noop_max + 1}
    settings |= {"img_height": atari.screen_size, "img_width": atari.screen_size, "stack_num": 1}
    settings |= {"repeat_action_probability": atari.sticky_actions, "use_fire_reset": False}
    settings |= {"reward_clip": False, "episodic_life": False}
    if time_limit is not None:
        settings["max_episode_steps"] = time_limit
    return _OneFrame(EnvPool(num_envs=count, **spec.kwargs | settings | kwargs))


class _OneFrame(gym.vector.VectorWrapper):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        stack = env.single_observation_space
        self.single_observation_space = gym.spaces.Box(stack.low[-1], stack.high[-1], dtype=stack.dtype)
        self.observation_space = gym.vector.utils.batch_space(self.single_observation_space, env.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        observations, infos = self.env.reset(seed=seed, options=options)
        return observations[:, -1], infos

    def step(self, actions: Any) -> Any:
        observations, *rest, infos = self.env.step(actions)
        final = {"final_obs": infos["final_obs"][:, -1]} if "final_obs" in infos else {}
        return observations[:, -1], *rest, infos | final
