"""The env settings, and the wrapped Gymnasium env that they make."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rltrain.envs.registry import find_spec, replacement
from rltrain.envs.wrappers import Atari, Env
from rltrain.errors import UsageError, describe, install_command
from rltrain.marks import Fixed, Shapes
from rltrain.ranges import PositiveInt


@dataclass(kw_only=True)
class EnvFactory:
    id: Annotated[str, Fixed]
    num_envs: Annotated[PositiveInt, Fixed]
    kwargs: dict[str, Any]
    wrappers: Annotated[list[Callable[[Env], Env]], Fixed]
    max_episode_steps: PositiveInt | None
    frame_stack: Annotated[PositiveInt, Shapes]
    action_mask: Annotated[bool, Fixed]
    subprocess: bool
    restore: Literal["replay", "reset"]
    atari: Annotated[Atari | None, Fixed]
    # Looked up once and sent to workers, which therefore need not have registered the env themselves.
    spec: EnvSpec = field(init=False)

    def __post_init__(self) -> None:
        self.spec = find_spec(self.id)

    def make(self, **kwargs: Any) -> Env:
        try:
            return self._make(self.kwargs | kwargs)
        except Exception as error:
            raise UsageError(self._explain(error)) from error

    def _make(self, kwargs: dict[str, Any]) -> Env:
        if self.atari is None:
            env = gym.make(self.spec, **{"max_episode_steps": self.max_episode_steps, **kwargs})
        else:
            env = self.atari.wrap(gym.make(self.spec, **self.atari.kwargs() | kwargs))
            if self.max_episode_steps:  # Outside the frame skip, so that it counts the agent's steps.
                env = gym.wrappers.TimeLimit(env, self.max_episode_steps)
        for wrapper in self.wrappers:
            env = wrapper(env)
        return gym.wrappers.FrameStackObservation(env, self.frame_stack) if self.frame_stack > 1 else env

    def _explain(self, error: Exception) -> str:
        if isinstance(error, ImportError) and (newer := replacement(self.spec.id)):
            return f"{self.spec.id} has been retired. Use env={newer}."
        extra = "atari" if self.atari else "mujoco" if "mujoco" in str(self.spec.entry_point) else None
        if isinstance(error, gym.error.DependencyNotInstalled) and extra:
            return f"env={self.id} needs the {extra} extra. Run: {install_command(extra)}"
        cause = describe(error).partition(" was raised from the environment creator")[0]
        return f"Could not make {self.id} ({cause}). Check env.kwargs and env.wrappers."
