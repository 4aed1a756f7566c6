"""EnvPool's envs, which `env=envpool:TASK` names."""

import importlib
from typing import Any

from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space


class EnvPool(VectorEnv[Any, Any, Any]):
    """A pool takes a seed only when it is made, so a seeded reset makes a new one."""

    autoreset_mode = AutoresetMode.NEXT_STEP

    def __init__(self, task: str, num_envs: int, **settings: Any) -> None:
        self.num_envs = num_envs
        self._task = task
        self._settings = settings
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

    def close_extras(self, **kwargs: Any) -> None:
        self._pool.close()

    def _make(self, seed: int) -> Any:
        envpool = importlib.import_module("envpool")
        return envpool.make_gymnasium(self._task, num_envs=self.num_envs, seed=seed, **self._settings)


def _own(infos: dict[str, Any]) -> dict[str, Any]:
    """Without the pool's bookkeeping."""
    return {key: value for key, value in infos.items() if key not in ("env_id", "players", "elapsed_step")}
