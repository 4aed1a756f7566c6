"""`rltrain record`: the episodes of a trained policy, of a user's function or of random play, as a data set."""

import copy
import dataclasses
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from rltrain.config.check import check_group
from rltrain.config.compose import Composer
from rltrain.config.instantiate import build_group
from rltrain.config.resolving import resolve_group
from rltrain.data.writing import Writer, require_room, writing
from rltrain.envs import EnvFactory, EnvFailure
from rltrain.envs.making.baselines import Rule, find_rule
from rltrain.envs.making.wrappers import Env
from rltrain.envs.reading import contract, mask_sources
from rltrain.envs.stepping.simulator import all_layers
from rltrain.envs.trials.copies import spaces_of, trying
from rltrain.errors import Interrupted, TrainingError, UsageError
from rltrain.jobs.baselines import require_same_spaces, try_baseline
from rltrain.jobs.running import one_at_a_time
from rltrain.jobs.trained import Trained
from rltrain.policies.stage import env_settings, on_one_thread
from rltrain.randomness import seeds
from rltrain.spaces import Spaces, bounds, masks
from rltrain.system.signals import Signals
from rltrain.training.evaluation import Choose, Evaluator

LONGEST_EPISODE = 10_000  # Of an env with no time limit.


@dataclass(frozen=True, kw_only=True)
class Order:
    words: Sequence[str]  # Settings of the env.
    output: Path
    episodes: int
    seed: int


def record_policy(trained: Trained, sample: bool, order: Order) -> Writer:
    trained.require_one_agent("rltrain record")
    require_room(order.output)
    actor = trained.actor(seed=order.seed)
    factory, _ = trained.evaluation_factory(env_settings(order.words))
    choose = trained.chooser(actor, sample)
    return _record(factory, order, trained.spaces, choose, None, actor.policy.memory_size)


def record_rule(name: str, composer: Composer, order: Order) -> Writer:
    """`name` is random or MODULE:FUNCTION."""
    require_room(order.output)
    given = env_settings(order.words, composer)
    if "env" not in given.choices and "env.id" not in given.named():
        raise UsageError("--policy needs an env to play. Add env=ID.")
    config = composer.compose(composer.parse([*given.words, "agent=dqn", "preset=none"]))
    factory = build_group({"env": check_group(resolve_group(config, "env"), "env")}, "env")
    return _record(factory, order, None, None, find_rule(name), name=name)


def _record(
    factory: EnvFactory,
    order: Order,
    trained: Spaces | None,
    choose: Choose | None,
    rule: Rule | None,
    memory_size: int = 0,
    name: str = "",
) -> Writer:
    """Whatever stops it, the episodes that have ended are kept."""
    factory = factory.changed(subprocess=False, step_timeout=None)  # The tape must be in this process.
    failure: EnvFailure | None = None
    with one_at_a_time(), on_one_thread(), Signals() as signals:
        try:
            spaces = spaces_of(factory)
            if spaces.sets:
                raise UsageError(f"rltrain record cannot write sets or graphs, and {factory.id} has one.")
            if trained is not None:
                require_same_spaces(factory.id, spaces, trained)
                spaces = spaces.with_origins_of(trained)
        except EnvFailure as error:
            raise TrainingError(f"Recording could not start: {error}.") from error
        if spaces.time_limit is None:
            factory = factory.changed(max_episode_steps=LONGEST_EPISODE)
            spaces = dataclasses.replace(spaces, time_limit=LONGEST_EPISODE)
        player = Evaluator(
            factory,
            spaces,
            seed=order.seed,
            episodes=order.episodes,
            envs=1,
            max_steps=LONGEST_EPISODE,
            epsilon=0.0,
            memory_size=memory_size,
            stream=seeds.Stream.RECORDED_EPISODES,
        )
        if rule is not None and factory.restore != "reset":
            try_baseline(player, name, rule)
        with trying(), factory.folder(), closing(factory.changed(frame_stack=1).make()) as env:
            layout = env.observation_space, env.action_space
        signals.defer()
        with writing(order.output, *layout) as writer:

            def keep(episode: dict[str, Any]) -> None:
                writer.add(episode)
                writer.publish_if_cheap(order.output)

            player.factory = factory.changed(single_wrappers=[partial(_Tape, spaces=spaces, keep=keep)])
            try:
                if rule is None:
                    player(choose, lambda: signals.received)
                else:
                    player.baseline(rule, lambda: signals.received)
            except EnvFailure as error:
                if not writer.returns:
                    raise TrainingError(f"Recording stopped: {error}.") from error
                failure = error
            if not writer.returns:
                raise Interrupted(signals.received or 0)
    kept = f"The {len(writer.returns):,} episodes before that are in {order.output}"
    if failure is not None:
        raise TrainingError(f"Recording stopped: {failure}. {kept}.") from failure
    if signals.received:
        print(f"Stopped by {Interrupted(signals.received)}. {kept}.", file=sys.stderr)
        raise Interrupted(signals.received)
    return writer


class _Tape(gym.Wrapper[Any, Any, Any, Any]):
    """It lies under the frame stack, so each frame is kept once."""

    def __init__(self, env: Env, spaces: Spaces, keep: Callable[[dict[str, Any]], None]) -> None:
        super().__init__(env)
        self._spaces = spaces
        self._keep = keep

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._episode: dict[str, Any] = {"seed": seed, "observations": [], "actions": [], "rewards": [], "infos": []}
        self._see(observation, info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        action = _inside(self.action_space, action)
        self._episode["actions"].append(copy.deepcopy(action))
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._episode["rewards"].append(contract.read_reward(reward))
        self._see(observation, info, is_over=terminated or truncated)
        if terminated or truncated:
            self._keep(self._episode | {"terminated": terminated})
        return observation, reward, terminated, truncated, info

    def _see(self, observation: Any, info: dict[str, Any], is_over: bool = False) -> None:
        self._episode["observations"].append(copy.deepcopy(observation))
        kept = {key: _copied(value) for key, value in info.items() if not str(key).startswith("rltrain.")}
        spaces = self._spaces
        if spaces.mask_source in ("info", "method"):
            method = mask_sources.attribute_of_one(all_layers(self.env), str(spaces.mask_path[0]))
            ask = partial(masks.given, spaces, observation, info, method)
            given = mask_sources.at_the_end(ask) if is_over else ask()
            kept[masks.KEY] = masks.read(spaces, given, needed=False).astype(np.int8)
        if spaces.bounds_source in ("info", "method"):
            ask = partial(
                bounds.given, spaces, observation, info, mask_sources.attribute(all_layers(self.env), bounds.KEY)
            )
            given = mask_sources.at_the_end(ask) if is_over else ask()
            kept[bounds.KEY] = bounds.read(spaces.actions, given, needed=False)
        self._episode["infos"].append(kept)


def _copied(value: Any) -> Any:
    """An env may reuse its containers."""
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return copy.copy(value) if isinstance(value, np.ndarray | list) else value


def _inside(space: gym.Space[Any], action: Any) -> Any:
    """A user's amounts, rounded and cast as they will be stored, so that the env gets just what the data says."""
    if isinstance(space, gym.spaces.Dict):
        return {key: _inside(child, action[key]) for key, child in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(map(_inside, space, action))
    if isinstance(space, gym.spaces.Box):
        return np.asarray(np.clip(np.reshape(action, space.shape), space.low, space.high), space.dtype)
    return action
