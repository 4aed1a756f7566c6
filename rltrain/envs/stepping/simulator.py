"""One env, with everything that it returns copied and checked."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rltrain.envs.failures import BrokenContract, SeveralAgents, SeveralRewards
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.making.games import has_a_tuple_of_agents
from rltrain.envs.making.lane import OneLane
from rltrain.envs.making.randomness import OwnGenerators, Usage
from rltrain.envs.making.wrappers import CLIP_REWARD, LIFE_LOST, Env, layers, translators
from rltrain.envs.reading import bound_sources, contract, goal_calls, mask_sources, name_sources, set_sources
from rltrain.envs.reading.metrics import EpisodeMetrics
from rltrain.envs.stepping import attributes, restoring
from rltrain.envs.stepping.batch import Carried, Traits
from rltrain.envs.stepping.vector import saving
from rltrain.errors import UsageError
from rltrain.randomness import generators
from rltrain.spaces import Leaf, Spaces, bounds, leaves_of, masks, observations
from rltrain.spaces.actions import actions_of
from rltrain.types import Array, State

NORMALIZERS = (
    *(gym.wrappers.NormalizeObservation, gym.wrappers.NormalizeReward),
    *(gym.wrappers.vector.NormalizeObservation, gym.wrappers.vector.NormalizeReward),
)


NOTHING_SAVED: State = {"layers": [], "usage": None, "generators": {}, "metrics": {}, "idle": []}
LONGEST_IDLE_EPISODE = 10_000


class Transition(NamedTuple):
    parts: list[Array]  # The observation's leaves, then its mask if it has one.
    reward: float  # To learn from.
    score: float  # To report.
    terminated: bool
    ended: bool
    info: dict[str, Any] | None


def all_layers(env: Env) -> list[Any]:
    """From the outside in. They go on through a vector env with one lane, and through any env inside that."""
    found = list(layers(env))
    if isinstance(found[-1], OneLane):
        found += saving.layers(found[-1].vector)
        found += [layer for inner in getattr(found[-1], "envs", [])[:1] for layer in layers(inner)]
    return found


class Simulator:
    def __init__(self, factory: EnvFactory, spaces: Spaces | None, usage: Usage, keep_info: bool) -> None:
        """With no `spaces`, it resets the env once to find them."""
        self.env = factory.make()
        restoring.prepare(self.env)
        self.generators = OwnGenerators(self.env, usage)
        self._usage = usage
        self._keep_info = keep_info
        self._metrics = EpisodeMetrics(factory.metrics)
        self._finite_horizon = factory.finite_horizon
        self._subtracts_idle = factory.subtract_idle
        self._idle: list[float] = []  # What idling earns at each step that is still to come, the last one first.
        self._layers = all_layers(self.env)
        try:
            self.spaces = spaces or self._inspect(factory)
        except BaseException:
            self.env.close()
            raise
        has_masks = self.spaces.mask_source not in (None, "picks")
        self._lacks_masks = bool(factory.action_mask and self.spaces.actions.sizes and not has_masks)
        self._lacks_bounds = bool(factory.action_bounds and self.spaces.actions.low and not self.spaces.bounds_source)

    def describe(self, _: None) -> tuple[Spaces, Traits]:
        running = [layer for layer in self._layers if isinstance(layer, NORMALIZERS) and layer.update_running_mean]
        names = tuple(kind.__name__ for kind in NORMALIZERS if any(isinstance(layer, kind) for layer in running))
        renders = "rgb_array" in self.env.metadata.get("render_modes", ())
        frame = next(x for x in self._layers if not isinstance(x, gym.wrappers.FrameStackObservation))
        unread = tuple(Leaf(path, (), "").name for path in observations.unread(frame.observation_space))
        changers = tuple(type(layer).__name__ for layer in translators(self.env))
        return self.spaces, Traits(names, restoring.restores_itself(self.env), renders, changers, unread)

    def carries_over(self, _: None) -> Carried:
        own = [layer for layer in self._layers if not type(layer).__module__.startswith("gymnasium.")]
        first, second = (
            ([part.tobytes() for part in self._read(*self._reset(0), live=True)], list(map(attributes.digest, own)))
            for _attempt in range(2)
        )
        return Carried(anything=first != second, observation=first[0] != second[0])

    def pass_over(self, episodes: int) -> None:
        for _ in range(episodes):
            self._reset(0)

    def reset(self, seed: int) -> list[Array]:
        if self._subtracts_idle:
            self._idle = []
            self._idle = self._play_idle(seed)[::-1]
        self._metrics.begin_episode()
        return self._read(*self._reset(seed), live=True)

    def step(self, action: Any) -> Transition:
        usage = self._usage
        if usage.steps_left <= 0:
            usage.review()
        usage.steps_left -= 1
        return self.generators.call(self._step, action) if usage.swapped else self._step(action)

    def metrics(self, _: None) -> dict[str, float]:
        return self._metrics.result()

    def judge_goals(self, question: goal_calls.Question) -> Array | None:
        return goal_calls.answer(self._layers, question)

    def render(self, _: None) -> Array:
        return np.array(self.env.render())

    def save(self, _: None) -> State:
        state = NOTHING_SAVED | {"layers": restoring.save_layers(self.env), "usage": self._usage.state_dict()}
        state["idle"] = np.array(self._idle)
        if restoring.restores_itself(self.env):  # Otherwise the replay brings these back.
            state |= {"generators": self.generators.state_dict(), "metrics": self._metrics.state_dict()}
        return state

    def restore(self, episode: State) -> bool:
        """Return to the middle of a saved episode. Says whether the env is now where it was."""
        if episode["usage"] is not None:
            self._usage.load_state_dict(episode["usage"])
        parts = self.reset(episode["seed"])
        self.generators.load_state_dict(episode["generators"])
        self._metrics.load_state_dict(episode["metrics"])
        states = episode["layers"]
        if restoring.restores_itself(self.env):
            same = bool(states) and states[-1] is not None
        else:
            same = self._replay(episode, parts)
        restoring.load_layers(self.env, states)
        self._idle = [float(reward) for reward in episode["idle"]]
        if episode["usage"] is not None:
            generators.load_state_dict(episode["usage"]["shared"])
        # After a failure, layers with a state of their own were saved at some unknown point of a step.
        return same and not (episode["failed"] and any(restoring.save_layers(self.env)))

    def close(self) -> None:
        self.env.close()

    def _play_idle(self, seed: int) -> list[float]:
        spaces = self.spaces
        parts = self._read(*self._reset(seed), live=True)
        rewards: list[float] = []
        while len(rewards) < LONGEST_IDLE_EPISODE:
            row = spaces.actions.idle(parts[-1] if spaces.mask_source else None, spaces.bounds_in(parts))
            transition = self._play(row, parts)
            rewards.append(transition.reward)
            parts = transition.parts
            if transition.ended:
                break
        return rewards

    def _replay(self, episode: State, parts: list[Array]) -> bool:
        score = 0.0
        for row in episode["actions"]:
            transition = self._play(row[None], parts)
            if transition.ended:
                return False
            parts = transition.parts
            score += transition.score
        return score == episode["score"] and all(map(np.array_equal, parts, episode["parts"]))

    def _play(self, row: Array, parts: list[Array]) -> Transition:
        (action,) = self.spaces.actions.to_env(row, self.spaces.bounds_in(parts))
        return self.generators.call(self._step, action)

    def _reset(self, seed: int) -> tuple[Any, dict[str, Any]]:
        restoring.forget_last_episode(self.env)
        self.generators.begin_episode(seed)
        result = self.generators.call(lambda seed: self.env.reset(seed=seed), seed)
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict)):
            raise BrokenContract(contract.CONTRACTS["reset"])
        return result

    def _step(self, action: Any) -> Transition:
        observation, reward, terminated, truncated, info = self.env.step(action)
        try:
            reward = score = contract.read_reward(reward)
        except SeveralRewards as error:
            raise (
                SeveralAgents() if has_a_tuple_of_agents(self.env, np.size(np.array(reward, object))) else error
            ) from None
        ended = terminated or truncated
        parts = self._read(observation, info, live=not ended, is_final=terminated)
        self._metrics.last_info = info
        if info:
            if self._lacks_masks and (masks.KEY in info or masks.METHOD in info):
                raise BrokenContract(mask_sources.ONLY_IN_STEP[:-1])
            if self._lacks_bounds and bounds.KEY in info:
                raise BrokenContract(bound_sources.ONLY_IN_STEP[:-1])
            reward = min(max(score, -1.0), 1.0) if info.get(CLIP_REWARD) else score
            terminated = terminated or info.get(LIFE_LOST, False)
            if self._metrics.reductions:
                self._metrics.add(info)
        terminated = terminated or (ended and self._finite_horizon)
        if self._idle:  # An early end is charged the rest, so the return changes by the same sum whatever is done.
            reward -= sum(self._idle) if terminated and ended else self._idle.pop()
        kept = dict(info or {}) if self._keep_info else None
        return Transition(parts, reward, score, bool(terminated), bool(ended), kept)

    def _read(self, observation: Any, info: dict[str, Any], live: bool, is_final: bool = False) -> list[Array]:
        spaces = self.spaces
        try:
            parts = spaces.read(observation)
            if spaces.bounds_source:
                ask = partial(bounds.given, spaces, observation, info, self._bounds_method)
                within = bounds.read(spaces.actions, ask() if live else mask_sources.at_the_end(ask), needed=live)
                parts.append(bounds.as_leaf(spaces, within))
            if spaces.mask_source is None:
                return parts
            if live:
                given = masks.given(spaces, observation, info, self._mask_method)
            elif is_final:
                given = None
            else:
                given = mask_sources.at_the_end(lambda: masks.given(spaces, observation, info, self._mask_method))
            return [*parts, masks.read_beside(spaces, parts, given, needed=live)]
        except ValueError as error:
            raise contract.bad_output(error) from error

    @cached_property
    def _mask_method(self) -> Callable[[], Any] | None:
        """Only after a reset, which may be what makes the attribute."""
        if self.spaces.mask_source != "method":
            return None
        return mask_sources.attribute_of_one(self._layers, str(self.spaces.mask_path[0]))

    @cached_property
    def _bounds_method(self) -> Callable[[], Any] | None:
        return mask_sources.attribute(self._layers, bounds.KEY)

    def _inspect(self, factory: EnvFactory) -> Spaces:
        env = self.env
        limits = [x._max_episode_steps for x in layers(env) if isinstance(x, gym.wrappers.TimeLimit)]
        leaves = tuple(leaves_of(env.observation_space))
        spaces = Spaces(leaves, actions_of(env.action_space), None, factory.frame_stack, min(limits, default=None))
        spaces = set_sources.with_sets(spaces, factory, env.metadata)
        name = factory.action_mask if isinstance(factory.action_mask, str) else None
        seeks_masks = factory.action_mask and spaces.actions.sizes
        seeks_bounds = factory.action_bounds and spaces.actions.low
        first = self._reset(0) if seeks_masks or seeks_bounds else (None, {})
        if seeks_masks:
            spaces = mask_sources.with_masks(spaces, self._layers, first, name)
        elif name:
            raise UsageError(f"env.action_mask={name}, but continuous actions take no mask. Leave it out.")
        if seeks_bounds:
            spaces = bound_sources.with_bounds(spaces, self._layers, first)
        if not spaces.leaves:
            raise UsageError(f"The observations of {factory.id} hold no numbers, so there is nothing to learn from.")
        return name_sources.with_names(set_sources.with_picks(spaces), vars(factory), env)
