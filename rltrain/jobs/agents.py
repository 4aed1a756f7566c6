"""Instantiating the agent that a checked config names."""

import inspect
import threading
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from rltrain.agents import Agent, Role
from rltrain.choosing import CHOOSERS
from rltrain.config.compose import Composer
from rltrain.config.declarations import Declarations
from rltrain.config.instantiate import blaming, build_group
from rltrain.config.signatures import find_target
from rltrain.config.trees import Config
from rltrain.errors import UsageError
from rltrain.marks import StepSize
from rltrain.randomness import generators, seeds
from rltrain.schedules import Schedule
from rltrain.spaces import Spaces
from rltrain.spaces.actions import Actions

_BUILDING = threading.RLock()  # The first weights come from a generator that all threads share.


def build_agent(
    config: Config,
    spaces: Spaces,
    device: torch.device,
    learner: bool = True,
    *,
    seed: np.random.SeedSequence | None = None,
    role: Role | None = None,
) -> Agent:
    """Without `learner` the agent only acts. A class whose constructor does not name that argument is built whole.

    A `seed` is for its random numbers, in place of the run's.
    """
    make = build_group(config, "agent")
    network = build_group(config, "network")
    if not (isinstance(make.func, type) and issubclass(make.func, Agent)):
        raise UsageError(f"agent._target_={config['agent']['_target_']} must be a subclass of rltrain.agents.Agent.")
    if not make.func.fits(spaces.actions):
        raise UsageError(_misfit(config, make.func, spaces.actions))
    if spaces.picked and not make.func.takes_picks:
        raise UsageError(
            f"agent={config['choices']['agent']} cannot pick the elements of a set, as env.action_picks asks. "
            "Use agent=auto, ppo or one of the DQN family."
        )
    for key in Declarations({"agent": config["agent"]}).keys(StepSize):
        if isinstance(schedule := make.keywords.get(name := key.removeprefix("agent.")), Schedule):
            make = partial(make, **{name: replace(schedule, is_step_size=True)})
    if "learner" in inspect.signature(make.func).parameters:
        make = partial(make, learner=learner)
    seed = seed or seeds.sequence(config["seed"], seeds.Stream.AGENT)
    with _BUILDING, generators.seeded(seeds.integer(config["seed"], seeds.Stream.WEIGHTS)), blaming("agent"):
        return make(spaces=spaces, network=network, seed=seed, device=device, role=role or Role())


def _misfit(config: Config, kind: type[Agent], actions: Actions) -> str:
    composer = Composer()
    names = [name for name in composer.options("agent") if name not in CHOOSERS]
    targets = {name: composer.load({"agent": f"agent={name}"})["agent"]["_target_"] for name in names}
    kinds: dict[str, Any] = {name: find_target("agent", target) for name, target in targets.items()}
    fitting = [name for name, other in kinds.items() if other.fits(actions) and not other.offline]
    return (
        f"agent={config['choices']['agent']} needs {kind.needs}, but {config['env']['id']} has {actions.describe()}. "
        f"The agents that fit are {', '.join([*CHOOSERS, *fitting])}."
    )
