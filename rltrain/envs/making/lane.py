"""A vector env with one lane, as an ordinary env. Evaluations, checks and baselines play that."""

from typing import Any

import gymnasium as gym
from gymnasium.vector.utils import concatenate, create_empty_array

from rltrain.envs.making.vector import Vector
from rltrain.envs.reading.infos import final_observation, lane_info, step_info
from rltrain.spaces import bounds, masks, nests

SEEDS = 2**30  # ALE and EnvPool add the lane to a seed, and keep it in a signed 32-bit integer.


class OneLane(gym.Env[Any, Any]):
    def __init__(self, env: Vector) -> None:
        self.vector = env
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        self.metadata = env.metadata
        self.render_mode = env.render_mode
        if isinstance(base := env.unwrapped, gym.vector.AsyncVectorEnv):  # Its envs' attributes are out of sight.
            for name in (masks.METHOD, masks.KEY, bounds.KEY):
                if all(base.call("has_wrapper_attr", name)):
                    setattr(self, name, lambda name=name: base.call(name)[0])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observations, infos = self.vector.reset(seed=seed and seed % SEEDS, options=options)
        return nests.row(observations, 0), lane_info(infos, 0)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        empty: Any = create_empty_array(self.action_space, 1)
        actions = concatenate(self.action_space, [action], empty)
        observations, rewards, terminated, truncated, infos = self.vector.step(actions)
        final = final_observation(infos, 0) if terminated[0] or truncated[0] else None
        observation = nests.row(observations, 0) if final is None else final
        return observation, rewards[0], bool(terminated[0]), bool(truncated[0]), step_info(infos, 0)

    def render(self) -> Any:
        frames = self.vector.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.vector.close()
