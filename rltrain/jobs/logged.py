"""Loading a run's logged data, and preparing its agent for that."""

import dataclasses
import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from rltrain.agents import Agent
from rltrain.agents.parts.return_scale import ReturnScale
from rltrain.buffers import Buffer, UniformReplay
from rltrain.buffers.logged import Logged, Mixed
from rltrain.config import trees
from rltrain.config.surveys import Surveys
from rltrain.config.trees import Config
from rltrain.data import fitting, tables
from rltrain.data.settings import CLONE_UPDATES, DataSettings
from rltrain.envs import EnvFactory
from rltrain.envs.reading import name_sources
from rltrain.envs.survey import Ask
from rltrain.errors import UsageError, needing_extra
from rltrain.jobs import findings, logged_rewards
from rltrain.measures import limits
from rltrain.randomness import seeds
from rltrain.spaces import Leaf, Spaces, bounds, masks, origins
from rltrain.spaces.observations import unread
from rltrain.system.ram import require_bytes
from rltrain.training.lessons import Lessons
from rltrain.training.limits import costs
from rltrain.types import NO_ENV, Array, Episode

if TYPE_CHECKING:
    from rltrain.data.reading import DataSet
    from rltrain.data.tables.table import Table

Source: TypeAlias = "DataSet | Table"

logger = logging.getLogger(__name__)

SHAPE_STEPS = 5000
BYTES_BESIDE_A_STEP = 50  # Its reward and its place in its episode, as a replay buffer reckons them.


def open_data(config: Config, surveys: Surveys) -> "Source | None":
    settings = DataSettings(**config["data"])
    if settings.path is None:
        return None
    metrics = limits.names_of(limits.of_config(config))
    path = Path(settings.path)
    if path.suffix.lower() in tables.SUFFIXES and not path.is_dir():
        with needing_extra("data", "data.path"):
            from rltrain.data.tables.table import Table
        env = None if config["env"]["id"] == NO_ENV else surveys.of(config["env"], Ask()).spaces
        return Table(settings, metrics, env, partial(_have_terminated, config, surveys))
    with needing_extra("data", "data.path"):
        from rltrain.data.reading import DataSet
    source = DataSet(path, metrics)
    if any(settings.columns.values()) or settings.categories:
        raise UsageError(f"data.columns and data.categories are for a table, and {path} is none. Leave them out.")
    return source


def require_data(config: Config, surveys: Surveys) -> Source:
    if (source := open_data(config, surveys)) is None:
        raise UsageError(
            f"agent={config['choices']['agent']} learns from logged episodes alone. Add data.path=PATH, for a table, "
            "or for a data set that rltrain record or rltrain.write_data has made."
        )
    return source


def _have_terminated(config: Config, surveys: Surveys, lengths: Array) -> Array:
    """A table's episodes end as the env's own do. With no env, nothing is known to come after them."""
    if config["env"]["id"] == NO_ENV:
        return np.ones(len(lengths), bool)
    found = surveys.of(config["env"], Ask(shape_steps=SHAPE_STEPS))
    if found.shape.ends_early:
        return lengths < (found.spaces.time_limit or np.inf)
    return found.shape.is_final & (lengths >= (found.shape.length or 0))


def spaces_of(source: Source, config: Config) -> Spaces:
    """For a run with no env."""
    from rltrain.data.reading import DataSet

    env = config["env"]
    spaces = _declared_spaces(source, config) if isinstance(source, DataSet) else source.spaces(env["frame_stack"])
    spaces = name_sources.with_names(spaces, env)
    return origins.with_origins(spaces, next(_episodes(source, spaces)).obs.leaves)


def _declared_spaces(source: "DataSet", config: Config) -> Spaces:
    env = config["env"]
    mask = masks.KEY if env["action_mask"] is True else env["action_mask"] or None
    infos = source.first_infos
    in_infos = bool(mask) and masks.KEY in infos
    spaces = fitting.spaces_of(source.observation_space, source.action_space, env["frame_stack"], mask, in_infos)
    if env["action_bounds"] and spaces.actions.low:
        if any(leaf.path[:1] == (bounds.KEY,) for leaf in spaces.leaves):
            spaces = bounds.with_source(spaces, "observation")
        elif bounds.KEY in infos:
            spaces = bounds.with_source(spaces, "info")
    findings.tell_unread([Leaf(path, (), "").name for path in unread(source.observation_space)])
    return spaces


def require_same_rewards(source: Source, config: Config, factory: EnvFactory, spaces: Spaces) -> None:
    if config["data"]["check_rewards"]:
        frame = dataclasses.replace(spaces, leaves=tuple(x.frame_of(spaces.frames) for x in spaces.leaves), frames=1)
        logged_rewards.require_same_rewards(_episodes(source, spaces), f"the data set {source.path}", factory, frame)


def _episodes(source: Source, spaces: Spaces, charged: limits.Limits = ()) -> Iterator[Episode]:
    unseen = set(limits.names_of(charged))
    for episode, infos in source.fitted(spaces):
        if charged:
            cost = costs.of_logged(charged, infos, len(episode.reward))
            unseen -= {limit.name for limit, own in zip(charged, cost.T, strict=True) if not np.isnan(own).all()}
            episode = episode._replace(cost=np.nan_to_num(cost))
        yield episode
    if unseen:
        raise UsageError(
            f"{limits.KEY} names {min(unseen)}, but {source.path} has no such number for each step. "
            "Write the data with it, or set data.share=0 to only clone its policy."
        )


def load(source: Source, config: Config, agent: Agent, make_buffer: Callable[..., Buffer] | None) -> Lessons:
    """`make_buffer` is given if the data's goals are to be relabelled, as the run's own are."""
    settings = _settled(DataSettings(**config["data"]), agent)
    limit = 1.0 if trees.get(config, "env.atari.clip_rewards") is True else np.inf
    units = agent.units
    returns = []
    charged = limits.of_config(config) if settings.share and not (agent.offline or agent.on_policy) else ()

    def episodes() -> Iterator[Episode]:
        for episode in _episodes(source, agent.spaces, charged):
            returns.append(float(episode.reward.sum()))
            yield episode._replace(reward=units.shaped(np.minimum(np.maximum(episode.reward, -limit), limit)))

    replay = _empty_replay(source, config, agent, make_buffer)
    if charged:
        replay.keep_costs(len(charged))
    data = Logged(replay, episodes(), agent.policy.memory_size, settings.held_out)
    for obs in data.observations() if units.moments is not None else ():
        units.measure(obs.leaves, at_once=True)
    scale = units.return_scale or ReturnScale(agent.gamma)
    scale.expect_episodes(*data.outcomes())
    unit = 1.0 if scale is units.return_scale else 1 / scale.factor
    if means := source.metric_means():
        logger.info(
            "The data's metrics, as means over its steps: %s", ", ".join(f"{k} {x:.4g}" for k, x in means.items())
        )
    return Lessons(agent, data, returns, int(settings.clone_updates), settings.imitation, unit)


def mixed(buffer: Buffer, lessons: Lessons, share: float) -> Buffer:
    if buffer.on_policy or not share:
        if not (lessons.clone_updates or lessons.imitation):
            logger.warning("The data sets only the scales. To learn from it, raise data.clone_updates or data.share.")
        return buffer
    if not isinstance(buffer, UniformReplay):
        raise UsageError("Data can be mixed only into a buffer that extends UniformReplay. Set data.share=0.")
    return Mixed(buffer, lessons.data, share)


def _settled(settings: DataSettings, agent: Agent) -> DataSettings:
    """As they apply to this agent."""
    if settings.clone_updates == "auto":
        settings = dataclasses.replace(settings, clone_updates=CLONE_UPDATES if agent.on_policy else 0)
    if (settings.clone_updates or settings.imitation) and agent.pupil.optimizer is None:
        raise UsageError(f"{type(agent).__name__} cannot be cloned. Set data.clone_updates=0 and data.imitation=0.")
    if settings.imitation and agent.on_policy:
        raise UsageError("data.imitation is for off-policy agents. Set it to 0; this agent starts from a clone.")
    return settings if agent.offline else dataclasses.replace(settings, held_out=0.0)


def _empty_replay(
    source: Source, config: Config, agent: Agent, make_buffer: Callable[..., Buffer] | None
) -> UniformReplay:
    spaces = agent.spaces
    rows = source.step_count + source.episode_count
    obs = spaces.blank(1)
    action = spaces.actions.blank(1)
    row_bytes = sum(part.nbytes for part in obs.parts()) // spaces.frames + action.nbytes + BYTES_BESIDE_A_STEP
    subject = f"The data set {source.path}, with the observations of {source.step_count:,} steps,"
    require_bytes(rows * row_bytes, subject, "Write a data set with fewer episodes.")
    make = UniformReplay if make_buffer is None else partial(make_buffer, alpha=0.0)
    seed = seeds.sequence(config["seed"], seeds.Stream.DATA)
    replay = make(obs=obs, action=action, frames=spaces.frames, sampling=agent.pupil.sampling, seed=seed, capacity=rows)
    assert isinstance(replay, UniformReplay)
    return replay
