"""Instantiating the parts that a checked config names."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from rltrain.agents import Agent, Role
from rltrain.config import candidates
from rltrain.config.instantiate import build_group
from rltrain.config.signatures import find_target
from rltrain.config.surveys import Surveys
from rltrain.config.trees import Config
from rltrain.envs import EnvFactory, Episodes, make_batch
from rltrain.envs.failures import SeveralAgents
from rltrain.envs.games.factory import GameFactory
from rltrain.envs.survey import Ask, Survey
from rltrain.envs.trials import goals
from rltrain.envs.trials.copies import spaces_of
from rltrain.errors import UsageError
from rltrain.jobs import experience, findings, logged
from rltrain.jobs.agents import build_agent
from rltrain.jobs.evaluators import build_evaluator, questions
from rltrain.jobs.games.build import build_game_trainer
from rltrain.measures import HELD_OUT, RETURN, Objective
from rltrain.measures.limits import of_config
from rltrain.randomness import generators
from rltrain.spaces import Spaces
from rltrain.system.ram import require_ram
from rltrain.training import Settings, Trainer
from rltrain.training.actors.actor import Recipe
from rltrain.training.actors.collector import ActorCollector
from rltrain.training.actors.transports import Processes, RayCluster
from rltrain.training.collector import Collector, LocalCollector, NoCollector
from rltrain.training.learner import Learner
from rltrain.training.limits.keeper import Keeper
from rltrain.types import NO_ENV

ACTOR_BYTES = 150_000_000  # The least that a process with torch takes.


@contextmanager
def build_trainer(
    config: Config, device: torch.device, surveys: Surveys, begun: bool = False, callbacks: Sequence[Any] = ()
) -> Iterator[Trainer]:
    """Its envs and actors are closed when the block ends. A run that has `begun` is only warned of a faulty env."""
    settings: Settings = build_group(config, "trainer")
    settings = replace(settings, callbacks=[*settings.callbacks, *callbacks])
    for key in ("history", "clock", "subtract_idle") if config["data"]["path"] else ():
        if config["env"][key]:
            raise UsageError(f"Logged episodes do not hold what env.{key} needs. Leave out that or data.path.")
    if is_offline(config):
        yield _offline_trainer(config, settings, device, surveys, begun)
        return
    source = logged.open_data(config, surveys)
    factory: EnvFactory = build_group(config, "env")
    if settings.actor_backend == "process":
        require_ram(ACTOR_BYTES, settings.actors, "trainer.actors")
    relabels = experience.relabels(config)
    if (survey := _survey(config, surveys, relabels)) is None:
        with build_game_trainer(config, settings, device, surveys, begun) as trainer:
            yield trainer
        return
    for name, is_set in {"data.path": source, "buffer=hindsight": relabels}.items():
        if is_set and survey.spaces.sets:
            raise UsageError(f"{name} does not go with sets or graphs, and {factory.id} has one. Leave it out.")
    limits = of_config(config)
    findings.require_limited(survey, limits, factory.metrics)
    findings.heed(survey, several=factory.copies > 1 or settings.actors > 0, begun=begun)
    rules = findings.require_goals(survey) if relabels else None
    if source is not None and not begun:
        logged.require_same_rewards(source, config, factory, survey.spaces)
    role = Role(
        stand_ins=dict(zip(rules.desired, rules.achieved, strict=True)) if rules else {},
        imitates=source is not None and config["data"]["imitation"] > 0,
    )
    agent = build_agent(config, survey.spaces, device, role=role)
    if limits and not agent.takes_limits:
        raise UsageError(f"agent={config['choices']['agent']} takes no trainer.constraints. Use agent=auto.")
    evaluator = build_evaluator(config, settings, agent, survey, surveys)
    episodes = Episodes(config["seed"], keep_info=bool(settings.callbacks or limits))
    with ExitStack() as stack:
        envs = (
            None
            if settings.actors
            else stack.enter_context(closing(make_batch(factory, factory.num_envs, episodes, survey.spaces)))
        )
        own_goals = None
        if rules is not None:
            judge = (
                envs
                if envs and survey.company.alone and not factory.vector
                else stack.enter_context(goals.judge(factory))
            )
            own_goals = experience.goals_for(agent, rules, judge)
        lanes = factory.num_envs * max(settings.actors, 1)
        make_buffer = experience.buffer_maker(config, agent, lanes, own_goals)
        buffer = make_buffer()
        lessons = None
        if source is not None:
            lessons = logged.load(source, config, agent, make_buffer if own_goals else None)
            buffer = logged.mixed(buffer, lessons, config["data"]["share"])
        keeper = Keeper(limits, agent.spaces, lanes, buffer, agent.units.reward_scale) if limits else None
        learner = Learner(agent, buffer, settings, lessons, factory.step_cost, keeper)
        collector: Collector
        if envs is None:
            make_actor = partial(build_agent, config, survey.spaces, torch.device("cpu"), learner=False)
            recipe = Recipe(make_actor, factory, survey.spaces, config["seed"], episodes.keep_info, bool(limits))
            collector = stack.enter_context(closing(_actors(recipe, agent, settings)))
        else:
            collector = LocalCollector(envs, agent, bool(limits))
        yield Trainer(settings, learner, collector, evaluator)


def try_candidates(config: Config, surveys: Surveys, names: Sequence[str]) -> None:
    """Refuse now what their turns would refuse later. This opens no env."""
    for name in names:
        own = candidates.config_of(config, name)
        with generators.seeded(0):
            agent = build_agent(own, surveys.of(own["env"], questions(own)).spaces, torch.device("cpu"))
            buffer = experience.buffer_maker(own, agent, own["env"]["num_envs"], None)()
        pace = own["trainer"]
        buffer.check_pacing(pace["warmup_steps"], pace["update_every"], pace["updates_per_round"])


def is_offline(config: Config) -> bool:
    return getattr(find_target("agent", config["agent"]["_target_"]), "offline", False)


def find_spaces(config: Config) -> Spaces:
    """The env's, with no env the data's, and in a game those of its first team."""
    if config["env"]["id"] == NO_ENV and is_offline(config):
        return logged.spaces_of(logged.require_data(config, Surveys()), config)
    factory = build_group(config, "env")
    try:
        spaces = spaces_of(factory)
        return Surveys().of(config["env"], Ask()).spaces if spaces.sets else spaces  # Only that finds their rooms.
    except SeveralAgents:
        return GameFactory.of(factory).seating.roster.teams[0].spaces


def _survey(config: Config, surveys: Surveys, relabels: bool) -> Survey | None:
    """None for a game."""
    try:
        survey = surveys.of(config["env"], replace(questions(config), goals=relabels))
    except SeveralAgents:
        return None
    for key, usual in {"teams": {}, "opponents": {}, "game": "auto"}.items():
        if config["env"][key] != usual:
            raise UsageError(f"env.{key} is for several agents, and {config['env']['id']} has one. Leave it out.")
    return survey


def _actors(recipe: Recipe, agent: Agent, settings: Settings) -> ActorCollector:
    if agent.on_policy:
        raise UsageError("Actors are for off-policy agents. Set env.num_envs and env.subprocess=true instead.")
    transport = RayCluster(str(settings.ray_address)) if settings.actor_backend == "ray" else Processes()
    return ActorCollector(transport, recipe, agent, settings)


def _offline_trainer(
    config: Config, settings: Settings, device: torch.device, surveys: Surveys, begun: bool
) -> Trainer:
    source = logged.require_data(config, surveys)
    name = f"agent={config['choices']['agent']}"
    if settings.actors or config["choices"].get("buffer") != "uniform":
        raise UsageError(f"{name} samples its data uniformly and collects none. Leave out buffer= and trainer.actors.")
    evaluator = None
    if config["env"]["id"] == NO_ENV:
        plays = settings.baselines or settings.eval_video or settings.stop_at_return is not None or of_config(config)
        if (
            plays
            or any(value not in (None, {}) for value in config["eval_env"].values())
            or Objective(settings.objective).name not in (HELD_OUT, RETURN)
        ):
            raise UsageError(
                "Baselines, videos, eval_env, constraints, a target return and an objective from info all need an "
                "env to evaluate on. Add env=ID, or leave them out."
            )
        spaces = logged.spaces_of(source, config)
        agent = build_agent(config, spaces.with_origins_of(surveys.trained_on or spaces), device)
    else:
        survey = surveys.of(config["env"], questions(config))
        if survey.spaces.sets:
            raise UsageError(f"{name} does not go with sets or graphs, and the env has one. Use agent=auto.")
        findings.heed(survey, several=False, begun=begun)
        findings.require_limited(survey, of_config(config), config["env"]["metrics"])
        agent = build_agent(config, survey.spaces, device)
        evaluator = build_evaluator(config, settings, agent, survey, surveys)
    experience.require_room_to_learn(agent)
    lessons = logged.load(source, config, agent, None)
    return Trainer(settings, Learner(agent, lessons.data, settings, lessons), NoCollector(1), evaluator)
