"""The env settings, and the wrapped Gymnasium env that they make."""

import contextlib
import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

import gymnasium as gym
import numpy as np
from annotated_types import Le
from gymnasium.envs.registration import EnvSpec

from rltrain.envs.failures import OnError, SeveralAgents
from rltrain.envs.making import games, registry
from rltrain.envs.making.lane import OneLane
from rltrain.envs.making.randomness import forget_space_generators
from rltrain.envs.making.vector import Vector, has_no_other_form, make_vector
from rltrain.envs.making.wrappers import Atari, CheckedFrames, Env, Open
from rltrain.envs.reading.metrics import Reduction
from rltrain.errors import UsageError
from rltrain.marks import Fixed, Incidental, Inherited, Scores, Shapes
from rltrain.marks.ranges import Count, Positive, PositiveInt
from rltrain.randomness import generators
from rltrain.spaces import leaves_of
from rltrain.spaces.sets import SetLeaf
from rltrain.system.folders import Folder
from rltrain.system.ram import require_ram

STACK_COPIES = 8  # A stack's space holds its bounds, and each step copies it, all at the stack's size.


@dataclass(kw_only=True)
class EnvFactory:
    id: Annotated[str, Fixed, Scores]
    num_envs: Annotated[PositiveInt, Le(1_000_000), Fixed]
    kwargs: Annotated[dict[str, Any], Scores]
    wrappers: Annotated[list[Callable[[Env], Env]], Fixed, Scores]
    max_episode_steps: Annotated[PositiveInt | None, Scores]
    frame_stack: Annotated[PositiveInt, Le(10_000), Shapes]
    history: Annotated[Count, Le(1000), Shapes]
    clock: Annotated[PositiveInt | None, Shapes]
    finite_horizon: Annotated[bool, Inherited]
    subtract_idle: Annotated[bool, Fixed]
    action_mask: Annotated[bool | str, Fixed]
    action_bounds: Annotated[bool, Fixed]
    observation_names: Annotated[Any, Incidental]
    action_names: Annotated[Any, Incidental]
    subprocess: Annotated[bool, Incidental]
    restore: Annotated[Literal["replay", "reset"], Incidental]
    atari: Annotated[Atari | None, Fixed, Scores]
    on_error: Annotated[OnError, Incidental]
    step_timeout: Annotated[Positive | None, Incidental]
    max_errors: Annotated[Count, Incidental]
    metrics: Annotated[dict[str, Reduction], Incidental]
    vector: Annotated[bool, Fixed]
    workers: Annotated[PositiveInt | Literal["auto"], Incidental]
    sets: Annotated[list[str], Shapes]
    action_picks: Annotated[Any, Shapes]
    set_room: Annotated[dict[str, PositiveInt], Incidental]
    teams: Annotated[dict[str, Any], Shapes]
    opponents: Annotated[dict[str, str], Scores]
    game: Annotated[Literal["auto", "cooperation", "competition"], Fixed]
    single_wrappers: list[Callable[[Env], Env]] = field(init=False, default_factory=list)  # For one env, vector or not.
    keeps_to_np_random: bool = field(init=False, default=False)  # A trial has shown that, so copies need none.
    # Looked up once and sent to workers, which therefore need not have registered the env themselves.
    spec: EnvSpec = field(init=False)

    def __post_init__(self) -> None:
        if self.step_timeout is not None and not self.subprocess:
            raise UsageError("env.step_timeout can only stop an env in a process of its own. Add env.subprocess=true.")
        if self.workers != "auto" and not self.subprocess:
            raise UsageError("env.workers is the number of the env's subprocesses. Add env.subprocess=true.")
        self.spec = registry.find_spec(self.id)
        self.vector = self.vector or has_no_other_form(self.spec)
        if self.frame_stack > 1 and (self.history or self.clock):
            raise UsageError("env.history and env.clock do not go with env.frame_stack. Leave one of them out.")
        if self.subtract_idle and (self.vector or self.restore == "reset"):
            raise UsageError(
                "env.subtract_idle plays each episode twice, which a vector env or env.restore=reset cannot do. "
                "Set it to false."
            )
        if self.vector and self.subprocess:
            raise UsageError("A vector env steps its copies itself, so it takes no env.subprocess=true.")

    @property
    def is_stock(self) -> bool:
        """It is all Gymnasium's or the Atari emulator's own code, which needs no checking."""
        is_wrapped = self.wrappers or self.single_wrappers
        return not is_wrapped and str(self.spec.entry_point).startswith(("gymnasium.envs.", "ale_py."))

    @property
    def shares_processes(self) -> bool:
        """It has subprocesses, but fewer than copies."""
        return self.workers != "auto" and self.workers < self.num_envs

    @property
    def step_cost(self) -> int:
        """The env's steps for each that is learned from."""
        return 2 if self.subtract_idle else 1

    @property
    def copies(self) -> int:
        """The env objects that training makes."""
        return 1 if self.vector else self.num_envs

    def folder(self) -> Folder:
        """For one copy. Make it and call it inside this, since a simulator may change the working directory."""
        self.import_code()
        return registry.folder_of(self.id)

    def changed(self, **settings: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(settings)
        return other

    def make(self, **kwargs: Any) -> Env:
        """Every copy's constructor draws the same random numbers, so a random layout is the same in all of them."""
        self.import_code()
        with self._explaining(), generators.seeded(0):
            env = self._make(self.kwargs | kwargs)
        if not self.is_stock:
            forget_space_generators(env)
        return env

    def make_vector(self, count: int, **kwargs: Any) -> Vector:
        """`wrappers` are vector wrappers then. Its frames are not stacked yet."""
        with self._explaining(), generators.seeded(0):
            env: Any = make_vector(self.spec, count, self.kwargs | kwargs, self._time_limit, self.atari)
            for wrapper in self.wrappers:
                env = wrapper(env)
        if not isinstance(env, gym.vector.VectorEnv):
            raise UsageError(
                "With a vector env, env.wrappers must be vector wrappers, as in gymnasium.wrappers.vector."
            )
        return env

    @property
    def _time_limit(self) -> int | None:
        return self.max_episode_steps or self.spec.max_episode_steps

    def import_code(self) -> None:
        with self._explaining():
            registry.import_entry_point(self.spec)

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except UsageError:
            raise
        except (Exception, SystemExit) as error:
            raise UsageError(registry.explain(self.spec, self.id, error)) from error

    def _make(self, kwargs: dict[str, Any]) -> Env:
        env: Env
        if self.vector:
            env = OneLane(self.make_vector(1, **kwargs))
            if self._time_limit:
                env = gym.wrappers.TimeLimit(env, self._time_limit)
        elif self.atari is None:
            try:
                env = gym.make(self.spec, **{"max_episode_steps": self.max_episode_steps, **kwargs})
            except TypeError as error:
                if games.NOT_GYMNASIUMS in str(error) and games.makes_a_game(self.spec, kwargs):
                    raise SeveralAgents from None
                raise
        else:
            env = self.atari.make(self.spec, kwargs)
            if self.max_episode_steps:  # Outside the frame skip, so that it counts the agent's steps.
                env = gym.wrappers.TimeLimit(env, self.max_episode_steps)
        for wrapper in [] if self.vector else self.wrappers:
            is_gymnasiums = str(getattr(wrapper, "func", wrapper).__module__).startswith(("gymnasium.", "rltrain."))
            env = wrapper(env if is_gymnasiums else Open(env))
        for wrapper in self.single_wrappers:
            env = wrapper(env)
        if self.frame_stack == 1:
            return env
        if any(isinstance(leaf, SetLeaf) for leaf in leaves_of(env.observation_space)) or self.sets:
            raise UsageError("env.frame_stack does not go with sets, whose elements come and go. Use network.memory.")
        frame_bytes = sum(math.prod(x.shape) * np.dtype(x.dtype).itemsize for x in leaves_of(env.observation_space))
        require_ram(STACK_COPIES * frame_bytes or 1, self.frame_stack, "env.frame_stack")
        return gym.wrappers.FrameStackObservation(env if self.is_stock else CheckedFrames(env), self.frame_stack)
