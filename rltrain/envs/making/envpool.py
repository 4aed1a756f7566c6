"""EnvPool's envs, which `env=envpool:TASK` names."""

import importlib
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space


def is_atari(task: str) -> bool:
    importlib.import_module("envpool")
    specs = importlib.import_module("envpool.registration").registry.specs
    return task in specs and specs[task][0].startswith("envpool.atari")


class EnvPool(VectorEnv[Any, Any, Any]):
    """A pool takes a seed only when it is made, so a seeded reset makes a new one."""

    autoreset_mode = AutoresetMode.NEXT_STEP

    def __init__(self, task: str, num_envs: int, **settings: Any) -> None:
        self.num_envs = num_envs
        self._task = task
        self._settings = settings
        self.metadata = {"render_modes": ["rgb_array"]}
        self.render_mode = settings.get("render_mode")
        self._pool = self._make(0)
        self.single_observation_space = self._pool.spec.gymnasium_observation_space
        self.single_action_space = self._pool.spec.gymnasium_action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._pool.close()
            self._pool = self._make(seed)
        observations, infos = self._pool.reset()
        return observations, _own(infos)

    def step(self, actions: Any) -> Any:
        *results, infos = self._pool.step(actions)
        return *results, _own(infos)

    def render(self) -> Any:
        return tuple(self._pool.render(np.arange(self.num_envs, dtype=np.int32)))

    def close_extras(self, **kwargs: Any) -> None:
        self._pool.close()

    def _make(self, seed: int) -> Any:
        envpool = importlib.import_module("envpool")
        return envpool.make_gymnasium(self._task, num_envs=self.num_envs, seed=seed, **self._settings)


def _own(infos: dict[str, Any]) -> dict[str, Any]:
    """Without the pool's bookkeeping."""
    return {key: value for key, value in infos.items() if key not in ("env_id", "players", "elapsed_step")}
