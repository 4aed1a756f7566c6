"""One env, with everything that it returns copied and checked."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rltrain import generators
from rltrain.actions import actions_of
from rltrain.envs import contract, goal_calls, restoring
from rltrain.envs.batch import BrokenContract, Traits
from rltrain.envs.factory import EnvFactory
from rltrain.envs.metrics import EpisodeMetrics
from rltrain.envs.randomness import OwnGenerators, Usage
from rltrain.envs.vector import saving
from rltrain.envs.vector.lane import OneLane
from rltrain.envs.wrappers import CLIP_REWARD, LIFE_LOST
from rltrain.errors import UsageError
from rltrain.spaces import MASK_KEY, Spaces, leaves_of
from rltrain.types import Array, State

NORMALIZERS = (
    *(gym.wrappers.NormalizeObservation, gym.wrappers.NormalizeReward),
    *(gym.wrappers.vector.NormalizeObservation, gym.wrappers.vector.NormalizeReward),
)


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
        self._layers = layers = list(restoring.layers(self.env))
        layers += saving.layers(layers[-1].vector) if isinstance(layers[-1], OneLane) else []
        try:
            self.spaces = spaces or self._inspect(factory)
        except BaseException:
            self.env.close()
            raise
        self._mask_method = self.env.get_wrapper_attr("action_masks") if self.spaces.mask_source == "method" else None

    def describe(self, _: None) -> tuple[Spaces, Traits]:
        running = [layer for layer in self._layers if isinstance(layer, NORMALIZERS) and layer.update_running_mean]
        names = tuple(kind.__name__ for kind in NORMALIZERS if any(isinstance(layer, kind) for layer in running))
        renders = "rgb_array" in self.env.metadata.get("render_modes", ())
        return self.spaces, Traits(names, restoring.restores_itself(self.env), renders)

    def reset(self, seed: int) -> list[Array]:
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
        return goal_calls.answer(
            [*self._layers, *(x for env in inside_a_vector for x in restoring.layers(env))], question
        )

    def render(self, _: None) -> Array:
        return np.array(self.env.render())

    def save(self, _: None) -> State:
        state: State = {"layers": restoring.save_layers(self.env), "usage": self._usage.state_dict()}
        if restoring.restores_itself(self.env):  # Otherwise the replay brings these back.
            state |= {"generators": self.generators.state_dict(), "metrics": self._metrics.state_dict()}
        return state

    def restore(self, episode: State) -> bool:
        """Return to the middle of a saved episode. Says whether the env is now where it was."""
        if "usage" in episode:
            self._usage.load_state_dict(episode["usage"])
        parts = self.reset(episode["seed"])
        layers = episode["layers"]
        if restoring.restores_itself(self.env):
            same = bool(layers) and layers[-1] is not None
            self.generators.load_state_dict(episode.get("generators", {}))
            self._metrics.load_state_dict(episode.get("metrics", {}))
        else:
            same = self._replay(episode, parts)
        restoring.load_layers(self.env, layers)
        generators.load_state_dict(episode.get("usage", {}).get("shared", {}))
        # After a failure, layers with a state of their own were saved at some unknown point of a step.
        return same and not (episode.get("failed") and any(restoring.save_layers(self.env)))

    def close(self) -> None:
        self.env.close()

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
        kept = dict(info or {}) if self._keep_info else None
        return Transition(parts, reward, score, bool(terminated), bool(ended), kept)

    def _read(self, observation: Any, info: dict[str, Any], live: bool) -> list[Array]:
        try:
            parts = self.spaces.read(observation)
            if self.spaces.mask_source is not None:
                parts.append(self._mask(observation, info, needed=live))
        except ValueError as error:
            raise contract.bad_output(error) from error
        return parts

    def _mask(self, observation: Any, info: dict[str, Any], needed: bool) -> Array:
        """An episode's last state may have no mask, or an empty one; then every action counts as legal."""
        actions = self.spaces.actions
        if self._mask_method is not None:
            value = self._mask_method()
        else:
            value = info.get(MASK_KEY) if self.spaces.mask_source == "info" else self.spaces.mask_in(observation)
        if value is not None and actions.has_legal_action(mask := actions.read_mask(value)):
            return mask
        if needed and value is None:
            raise ValueError(f'info has no "{MASK_KEY}", though it had one at the first reset')
        if needed:
            raise ValueError("the action mask leaves no legal action, but the episode has not ended")
        return np.ones(sum(actions.sizes), bool)

    def _inspect(self, factory: EnvFactory) -> Spaces:
        env = self.env
        source = None
        leaves = tuple(leaves_of(env.observation_space))
        actions = actions_of(env.action_space)
        if factory.action_mask and actions.sizes:
            if any(leaf.path[:1] == (MASK_KEY,) for leaf in leaves):
                source = "observation"
                leaves = tuple(leaf for leaf in leaves if leaf.path[:1] != (MASK_KEY,))
            elif env.has_wrapper_attr("action_masks"):
                source = "method"
            elif MASK_KEY in self._reset(0)[1]:
                source = "info"
        if not leaves:
            raise UsageError(f"{factory.id} has an empty observation space, so there is nothing to learn from.")
        limits = [x._max_episode_steps for x in restoring.layers(env) if isinstance(x, gym.wrappers.TimeLimit)]
        return Spaces(leaves, actions, source, factory.frame_stack, min(limits, default=None))  # type: ignore[arg-type]
