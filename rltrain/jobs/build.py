"""Instantiating the parts that a checked config names."""

import inspect
import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from rltrain import generators, seeds
from rltrain.actions import Actions
from rltrain.agents import Agent
from rltrain.config import auto
from rltrain.config.compose import Composer
from rltrain.config.held_out import UNSET
from rltrain.config.instantiate import blaming, build_group
from rltrain.config.signatures import find_target
from rltrain.config.trees import Config
from rltrain.envs import EnvFactory, Episodes, goals, make_batch
from rltrain.envs.probe import UNREPEATABLE, Findings, one_copy, probe, trying
from rltrain.errors import UsageError
from rltrain.jobs import experience, logged
from rltrain.jobs.evaluators import build_evaluator
from rltrain.measures import HELD_OUT, RETURN, Objective
from rltrain.runs.console import ONCE
from rltrain.spaces import Spaces
from rltrain.system.ram import require_ram
from rltrain.training import Settings, Trainer
from rltrain.training.actors.actor import Recipe
from rltrain.training.actors.collector import ActorCollector
from rltrain.training.actors.transports import Processes, RayCluster
from rltrain.training.collector import Collector, LocalCollector, NoCollector
from rltrain.types import NO_ENV

logger = logging.getLogger(__name__)

ACTOR_BYTES = 150_000_000  # The least that a process with torch takes.
_BUILDING = threading.RLock()  # The first weights come from a generator that all threads share.


def build_agent(config: Config, spaces: Spaces, device: torch.device, learner: bool = True) -> Agent:
    """Without `learner` the agent only acts. A class whose constructor does not name that argument is built whole."""
    make = build_group(config, "agent")
    network = build_group(config, "network")
    if not (isinstance(make.func, type) and issubclass(make.func, Agent)):
        raise UsageError(f"agent._target_={config['agent']['_target_']} must be a subclass of rltrain.agents.Agent.")
    if not make.func.fits(spaces.actions):
        raise UsageError(_misfit(config, make.func, spaces.actions))
    if "learner" in inspect.signature(make.func).parameters:
        make = partial(make, learner=learner)
    seed = config["seed"]
    with _BUILDING, generators.seeded(seeds.integer(seed, seeds.Stream.WEIGHTS)), blaming("agent"):
        return make(spaces=spaces, network=network, seed=seeds.sequence(seed, seeds.Stream.AGENT), device=device)


@contextmanager
def build_trainer(
    config: Config, device: torch.device, begun: bool = False, callbacks: Sequence[Any] = ()
) -> Iterator[Trainer]:
    """Its envs and actors are closed when the block ends. A run that has `begun` is only warned of a faulty env."""
    seed = config["seed"]
    settings: Settings = build_group(config, "trainer")
    settings = replace(settings, callbacks=[*settings.callbacks, *callbacks])
    if is_offline(config):
        yield _offline_trainer(config, settings, device, begun)
        return
    source = logged.open_data(config)
    factory: EnvFactory = build_group(config, "env")
    if settings.actor_backend == "process":
        require_ram(ACTOR_BYTES, settings.actors, "trainer.actors")
    findings = probe(factory)
    _heed(findings, several=factory.copies > 1 or settings.actors > 0, begun=begun)
    rules = goals.examine(factory) if experience.relabels(config) else None
    episodes = Episodes(seed, keep_info=bool(settings.callbacks))
    with ExitStack() as stack:
        # With actors, one env is made here only to find the spaces.
        envs = stack.enter_context(closing(make_batch(factory, 1 if settings.actors else factory.num_envs, episodes)))
        spaces = envs.spaces
        lanes = factory.num_envs * max(settings.actors, 1)
        agent = build_agent(config, spaces, device)
        own_goals = None
        if rules is not None:
            judge = envs if findings.alone and not factory.vector else stack.enter_context(goals.judge(factory))
            own_goals = experience.goals_for(agent, rules, judge)
        make_buffer = experience.buffer_maker(config, agent, lanes, own_goals)
        buffer = make_buffer()
        lessons = None
        if source is not None:
            lessons = logged.load(source, config, agent, make_buffer if own_goals else None)
            buffer = logged.mixed(buffer, lessons, config["data"]["share"])
        evaluator = build_evaluator(config, settings, factory, envs, alone=findings.alone is not None)
        evaluator = replace(evaluator, epsilon=agent.eval_epsilon, memory_size=agent.policy.memory_size)
        collector: Collector = LocalCollector(envs, agent)
        if settings.actors:
            if agent.on_policy:
                raise UsageError("Actors are for off-policy agents. Set env.num_envs and env.subprocess=true instead.")
            envs.close()
            make_actor = partial(build_agent, config, spaces, torch.device("cpu"), learner=False)
            recipe = Recipe(make_actor, factory, spaces, seed, episodes.keep_info)
            transport = RayCluster(str(settings.ray_address)) if settings.actor_backend == "ray" else Processes()
            collector = stack.enter_context(closing(ActorCollector(transport, recipe, agent, settings)))
        yield Trainer(settings, agent, buffer, collector, evaluator, lessons)


def is_offline(config: Config) -> bool:
    return getattr(find_target("agent", config["agent"]["_target_"]), "offline", False)


def find_spaces(config: Config) -> Spaces:
    """The env's, or with no env the data's."""
    if config["env"]["id"] == NO_ENV and is_offline(config):
        return logged.spaces_of(logged.require_data(config), config)
    with trying(), one_copy(build_group(config, "env")) as envs:
        return envs.spaces


def _offline_trainer(config: Config, settings: Settings, device: torch.device, begun: bool) -> Trainer:
    source = logged.require_data(config)
    name = f"agent={config['choices']['agent']}"
    if settings.actors or config["choices"].get("buffer") != "uniform":
        raise UsageError(f"{name} samples its data uniformly and collects none. Leave out buffer= and trainer.actors.")
    evaluator = None
    if config["env"]["id"] == NO_ENV:
        plays = settings.baselines or settings.eval_video or settings.stop_at_return is not None
        if plays or config["eval_env"] != UNSET or Objective(settings.objective).name not in (HELD_OUT, RETURN):
            raise UsageError(
                "Baselines, videos, eval_env, a target return and an objective from info all need an env to evaluate "
                "on. Add env=ID, or leave them out."
            )
        agent = build_agent(config, logged.spaces_of(source, config), device)
    else:
        factory: EnvFactory = build_group(config, "env")
        findings = probe(factory)
        _heed(findings, several=False, begun=begun)
        with closing(make_batch(factory, 1, Episodes(config["seed"]))) as envs:
            agent = build_agent(config, envs.spaces, device)
            evaluator = build_evaluator(config, settings, factory, envs, alone=findings.alone is not None)
        evaluator = replace(evaluator, epsilon=agent.eval_epsilon, memory_size=agent.policy.memory_size)
    experience.require_room_to_learn(agent)
    lessons = logged.load(source, config, agent, None)
    return Trainer(settings, agent, lessons.data, NoCollector(1), evaluator, lessons)


def _heed(findings: Findings, several: bool, begun: bool) -> None:
    for fault in findings.faults(several):
        if not begun:
            raise UsageError(fault)
        logger.warning("%s", fault)
    if findings.alone and not several:
        logger.info("Training and evaluation will take turns with one copy of the env, because %s.", findings.alone)
    if not findings.repeats:
        logger.warning("%s", UNREPEATABLE, extra=ONCE)


def _misfit(config: Config, kind: type[Agent], actions: Actions) -> str:
    composer = Composer()
    names = [name for name in composer.options("agent") if name not in auto.CHOOSERS]
    targets = {name: composer.load({"agent": f"agent={name}"})["agent"]["_target_"] for name in names}
    kinds: dict[str, Any] = {name: find_target("agent", target) for name, target in targets.items()}
    fitting = [name for name, other in kinds.items() if other.fits(actions) and not other.offline]
    return (
        f"agent={config['choices']['agent']} needs {kind.needs}, but {config['env']['id']} has {actions.describe()}. "
        f"The agents that fit are {', '.join([*auto.CHOOSERS, *fitting])}."
    )
