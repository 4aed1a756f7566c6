"""One env, with everything that it returns copied and checked."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rltrain.envs.failures import BrokenContract
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.making.lane import OneLane
from rltrain.envs.making.randomness import OwnGenerators, Usage
from rltrain.envs.making.wrappers import CLIP_REWARD, LIFE_LOST, layers
from rltrain.envs.reading import contract, goal_calls
from rltrain.envs.reading.metrics import EpisodeMetrics
from rltrain.envs.stepping import restoring
from rltrain.envs.stepping.batch import Traits
from rltrain.envs.stepping.vector import saving
from rltrain.errors import UsageError
from rltrain.randomness import generators
from rltrain.spaces import Spaces, leaves_of, masks
from rltrain.spaces.actions import actions_of
from rltrain.spaces.observations import MaskSource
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


class Simulator:
    def __init__(self, factory: EnvFactory, spaces: Spaces | None, usage: Usage, keep_info: bool) -> None:
        """With no `spaces`, it resets the env once to find them."""
        self.env = factory.make()
        self.generators = OwnGenerators(self.env, usage)
        self._usage = usage
        self._keep_info = keep_info
        self._metrics = EpisodeMetrics(factory.metrics)
        self._finite_horizon = factory.finite_horizon
        self._subtracts_idle = factory.subtract_idle
        self._idle: list[float] = []  # What idling earns at each step that is still to come, the last one first.
        self._layers = list(layers(self.env))
        if isinstance(self._layers[-1], OneLane):
            self._layers += saving.layers(self._layers[-1].vector)
        try:
            self.spaces = spaces or self._inspect(factory)
        except BaseException:
            self.env.close()
            raise
        self._mask_method = self.env.get_wrapper_attr(masks.METHOD) if self.spaces.mask_source == "method" else None

    def describe(self, _: None) -> tuple[Spaces, Traits]:
        running = [layer for layer in self._layers if isinstance(layer, NORMALIZERS) and layer.update_running_mean]
        names = tuple(kind.__name__ for kind in NORMALIZERS if any(isinstance(layer, kind) for layer in running))
        renders = "rgb_array" in self.env.metadata.get("render_modes", ())
        return self.spaces, Traits(names, restoring.restores_itself(self.env), renders)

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
        inside_a_vector = getattr(self._layers[-1], "envs", [])[:1]
        return goal_calls.answer([*self._layers, *(x for env in inside_a_vector for x in layers(env))], question)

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
        actions = self.spaces.actions
        mask = self._read(*self._reset(seed), live=True)[-1]
        rewards: list[float] = []
        while len(rewards) < LONGEST_IDLE_EPISODE:
            (action,) = actions.to_env(actions.idle(mask if self.spaces.mask_source else None))
            transition = self.generators.call(self._step, action)
            rewards.append(transition.reward)
            mask = transition.parts[-1]
            if transition.ended:
                break
        return rewards

    def _replay(self, episode: State, parts: list[Array]) -> bool:
        score = 0.0
        for action in self.spaces.actions.to_env(episode["actions"]):
            transition = self.generators.call(self._step, action)
            if transition.ended:
                return False
            parts = transition.parts
            score += transition.score
        return score == episode["score"] and all(map(np.array_equal, parts, episode["parts"]))

    def _reset(self, seed: int) -> tuple[Any, dict[str, Any]]:
        restoring.forget_last_episode(self.env)
        self.generators.begin_episode(seed)
        result = self.generators.call(lambda seed: self.env.reset(seed=seed), seed)
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict)):
            raise BrokenContract(contract.CONTRACTS["reset"])
        return result

    def _step(self, action: Any) -> Transition:
        observation, reward, terminated, truncated, info = self.env.step(action)
        reward = score = contract.read_reward(reward)
        ended = terminated or truncated
        parts = self._read(observation, info, live=not ended)
        self._metrics.last_info = info
        if info:
            reward = min(max(score, -1.0), 1.0) if info.get(CLIP_REWARD) else score
            terminated = terminated or info.get(LIFE_LOST, False)
            if self._metrics.reductions:
                self._metrics.add(info)
        terminated = terminated or (ended and self._finite_horizon)
        if self._idle:  # An early end is charged the rest, so the return changes by the same sum whatever is done.
            reward -= sum(self._idle) if terminated and ended else self._idle.pop()
        kept = dict(info or {}) if self._keep_info else None
        return Transition(parts, reward, score, bool(terminated), bool(ended), kept)

    def _read(self, observation: Any, info: dict[str, Any], live: bool) -> list[Array]:
        try:
            parts = self.spaces.read(observation)
            if self.spaces.mask_source is not None:
                given = masks.given(self.spaces, observation, info, self._mask_method)
                parts.append(masks.read(self.spaces.actions, given, needed=live))
        except ValueError as error:
            raise contract.bad_output(error) from error
        return parts

    def _inspect(self, factory: EnvFactory) -> Spaces:
        env = self.env
        limits = [x._max_episode_steps for x in layers(env) if isinstance(x, gym.wrappers.TimeLimit)]
        leaves = tuple(leaves_of(env.observation_space))
        spaces = Spaces(leaves, actions_of(env.action_space), None, factory.frame_stack, min(limits, default=None))
        if factory.action_mask:
            spaces = masks.with_source(spaces, self._mask_source)
        if not spaces.leaves:
            raise UsageError(f"{factory.id} has an empty observation space, so there is nothing to learn from.")
        return spaces

    def _mask_source(self) -> MaskSource | None:
        if self.env.has_wrapper_attr(masks.METHOD):
            return "method"
        return "info" if masks.KEY in self._reset(0)[1] else None
