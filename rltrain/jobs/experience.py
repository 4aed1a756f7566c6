"""Building what an agent learns from: its buffer, with the env's goals if that relabels them."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rltrain.agents import Agent
from rltrain.agents.costs import bytes_per_sample
from rltrain.buffers import Buffer
from rltrain.config.instantiate import build_group
from rltrain.config.signatures import find_target, signature_of
from rltrain.config.trees import Config
from rltrain.envs import EnvBatch
from rltrain.envs.reading.goal_calls import REWARD
from rltrain.envs.trials.goals import GoalRules
from rltrain.errors import UsageError
from rltrain.randomness import seeds
from rltrain.system.ram import require_bytes
from rltrain.types import Array, Goals

logger = logging.getLogger(__name__)

LONGEST_STAY = 10_000  # At a goal, as an undiscounted agent counts it.


def relabels(config: Config) -> bool:
    return "goals" in signature_of(find_target("buffer", config["buffer"]["_target_"])).settings


def goals_for(agent: Agent, rules: GoalRules, judge: EnvBatch) -> Goals:
    """With rewards as the agent stores them. It also prepares the agent for returns that it never plays."""
    if not rules.batched[REWARD]:
        logger.info("%s takes no batches, so it is called once for each goal, which is slower.", REWARD)
    goals = rules.goals(judge)
    units = agent.units
    if units.return_scale is not None:
        stay = 1 if rules.ends_at_goal else 1 / max(1 - agent.gamma, 1 / LONGEST_STAY)
        units.return_scale.expect(stay * units.shaped(np.array(rules.reward_at_goal)).item())

    def reward(achieved: Sequence[Array], desired: Sequence[Array]) -> Array:
        return units.shaped(goals.reward(achieved, desired))

    return goals._replace(reward=reward)


def require_room_to_learn(agent: Agent) -> None:
    batch_size = agent.sampling.batch_size
    fix = "Lower it, or the size of the network, its head or its sequences."
    require_bytes(bytes_per_sample(agent) * batch_size, f"A gradient step with agent.batch_size={batch_size}", fix)


def buffer_maker(config: Config, agent: Agent, lanes: int, goals: Goals | None) -> Callable[..., Buffer]:
    require_room_to_learn(agent)
    make = build_group(config, "buffer")
    spaces = agent.spaces
    if make.func.on_policy != agent.on_policy:
        fix = "buffer=rollout" if agent.on_policy else "buffer=uniform or buffer=prioritized"
        raise UsageError(f"agent={config['choices']['agent']} cannot learn from this buffer. Use {fix}.")
    return partial(
        make if goals is None else partial(make, goals=goals),
        obs=spaces.blank(lanes, agent.policy.memory_size),
        action=spaces.actions.blank(lanes),
        frames=spaces.frames,
        sampling=agent.sampling,
        seed=seeds.sequence(config["seed"], seeds.Stream.BUFFER),
    )
