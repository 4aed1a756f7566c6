"""Instantiating the parts that a checked config names."""

import copy
import inspect
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate

from rltrain import seeds
from rltrain.agents import Agent
from rltrain.buffers import Buffer
from rltrain.config import trees
from rltrain.config.compose import Composer
from rltrain.config.signatures import find_target, use_working_directory
from rltrain.config.trees import Config
from rltrain.envs import EnvFactory, Episodes, make_batch
from rltrain.errors import UsageError, describe
from rltrain.spaces import Actions, Spaces
from rltrain.training import Settings, Trainer
from rltrain.training.actors.actor import Recipe
from rltrain.training.actors.collector import ActorCollector
from rltrain.training.actors.transports import Processes, RayCluster
from rltrain.training.collector import Collector, LocalCollector
from rltrain.training.evaluation import Evaluator

FACTORIES = ("agent", "buffer", "agent.optimizer", "network.encoder")
"""These, and each of `env.wrappers`, are called later with more arguments, so they need no `_partial_: true`."""


def build_group(config: Config, group: str) -> Any:
    use_working_directory()
    section = {group: copy.deepcopy(config[group])}
    wrappers = [f"env.wrappers.{i}" for i in range(len(config["env"]["wrappers"]))] if group == "env" else []
    for key in (*FACTORIES, *wrappers):
        node = trees.get(section, key)
        if isinstance(node, dict) and "_target_" in node:
            node["_partial_"] = True
        elif trees.within(key, group) and (node is not None or key != "network.encoder"):
            raise UsageError(f"{key} needs a _target_, as in {key}={{_target_:my_module.MyClass}}.")
    with _blaming(group):
        return instantiate(section[group], _convert_="all")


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
    with torch.random.fork_rng(devices=[]), _blaming("agent"):
        torch.default_generator.manual_seed(seeds.integer(seed, seeds.Stream.WEIGHTS))
        return make(spaces=spaces, network=network, seed=seeds.sequence(seed, seeds.Stream.AGENT), device=device)


@contextmanager
def build_trainer(config: Config, device: torch.device) -> Iterator[Trainer]:
    """Its envs and actors are closed when the block ends."""
    seed = config["seed"]
    settings: Settings = build_group(config, "trainer")
    factory: EnvFactory = build_group(config, "env")
    with ExitStack() as stack:
        # With actors, one env is made here only to find the spaces.
        envs = stack.enter_context(
            closing(make_batch(factory, 1 if settings.actors else factory.num_envs, Episodes(seed)))
        )
        spaces = envs.spaces
        lanes = factory.num_envs * max(settings.actors, 1)
        agent = build_agent(config, spaces, device)
        buffer = _build_buffer(config, agent, lanes)
        collector: Collector = LocalCollector(envs, agent)
        if settings.actors:
            if agent.on_policy:
                raise UsageError("Actors are for off-policy agents. For PPO, set env.num_envs and env.subprocess=true.")
            envs.close()
            make_actor = partial(build_agent, config, spaces, torch.device("cpu"), learner=False)
            recipe = Recipe(make_actor, factory, spaces, seed)
            transport = RayCluster(str(settings.ray_address)) if settings.actor_backend == "ray" else Processes()
            collector = stack.enter_context(closing(ActorCollector(transport, recipe, agent, settings)))
        evaluator = Evaluator(
            factory,
            spaces,
            seed=seed,
            episodes=settings.eval_episodes,
            envs=settings.eval_envs,
            max_steps=settings.eval_max_steps,
            epsilon=agent.eval_epsilon,
        )
        yield Trainer(settings, agent, buffer, collector, evaluator)


def _build_buffer(config: Config, agent: Agent, lanes: int) -> Buffer:
    make = build_group(config, "buffer")
    spaces = agent.spaces
    if make.func.on_policy != agent.on_policy:
        fix = "buffer=rollout" if agent.on_policy else "buffer=uniform or buffer=prioritized"
        raise UsageError(f"agent={config['choices']['agent']} cannot learn from this buffer. Use {fix}.")
    return make(
        obs=spaces.blank(lanes, agent.policy.memory_size),
        action=spaces.actions.blank(lanes),
        frames=spaces.frames,
        sampling=agent.sampling,
        seed=seeds.sequence(config["seed"], seeds.Stream.BUFFER),
    )


def _misfit(config: Config, kind: type[Agent], actions: Actions) -> str:
    composer = Composer()
    targets = {
        name: composer.compose(composer.parse([f"agent={name}", "preset=none"]))["agent"]["_target_"]
        for name in composer.options("agent")
    }
    fitting = [name for name, target in targets.items() if find_target("agent", target).fits(actions)]  # type: ignore[attr-defined]
    found = actions.kind if actions.sizes else f"continuous ({'' if actions.bounded else 'unbounded '}Box)"
    return (
        f"agent={config['choices']['agent']} needs {kind.needs}, but {config['env']['id']} has {found} actions. "
        f"The agents that fit are {', '.join(fitting)}."
    )


@contextmanager
def _blaming(group: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error, InstantiationException) and error.__cause__ else error
        if isinstance(cause, UsageError):
            raise cause from None
        raise UsageError(f"Could not build the {group} from its settings ({describe(cause)}).") from error
