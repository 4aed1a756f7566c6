"""What `agent=auto` chooses, from an env's spaces and the length of its episodes. It never looks at the env's id.

The settings that are the same for every env of a kind are in conf/preset/auto/.
"""

import math
from typing import Any, NamedTuple

from rltrain.choosing.task import Task
from rltrain.data.settings import CLONE_UPDATES
from rltrain.envs.survey import PATIENCE_STEPS
from rltrain.spaces import image_layout

LONGEST_HOLD = 50
WARMUP_STEPS = 4000
GUIDED_WARMUP_STEPS = 1000
WARMUP_HOLDS = 200  # The warm-up is also at least this many times as long as the longest hold.
CAPACITY = 300_000
RECENT_STEPS = 50_000
BUFFER_BYTES = 2e9
STEPS_BETWEEN_STARTS = 1600  # Over all copies.
MOST_COPIES = 8
ENTROPY_PER_AMOUNT = -1 / 3
CAREFUL_ENTROPY_PER_AMOUNT = -1 / 2
MOST_DISTRIBUTIONS = 20  # Each action's distribution has its own 64 outputs, and the time of an update grows with them.
BODY_WARMUP_STEPS = 10_000
BODY_RECENT_STEPS = 20_000


class Choice(NamedTuple):
    agent: str
    preset: str
    values: dict[str, Any]  # By dotted key, on top of the preset.
    reasons: dict[str, str]
    dropped: tuple[str, ...] = ()  # The keys of the preset that do not apply.


def choose(task: Task, given: dict[str, Any], raw_rewards: bool, name: str = "auto") -> Choice:
    """`given` has the values that the user set. With `raw_rewards`, one of them is in the env's reward units."""
    actions = task.spaces.actions
    if actions.is_one_choice:
        agent, kind, why = "rainbow", "discrete", "Q-learning suits a single choice"
    elif actions.bounded:
        agent, kind, why = "sac", "continuous", "SAC takes any mix of those"
    else:
        agent, kind, why = "ppo", "unbounded", "SAC takes no unbounded amounts"
    reasons = {"chose": f"{agent}, because the env has {actions.describe()} and {why}"}
    choice = Choice(agent, f"{name}/{kind}", {"env.num_envs": 1} if task.alone else {}, reasons)
    if task.has_goals:  # Such episodes have one length only because random play never reaches a goal.
        task = task._replace(has_calendar=False)
    _choose_horizon(choice, task, given)
    if agent == "ppo":
        return choice

    choice = choice._replace(preset=choice.preset + _choose_variant(choice, task, given))
    values = choice.values
    if task.has_goals:
        # Later steps of a window aimed at another goal than the new one, so the targets take one step only.
        values |= {"choices.buffer": "hindsight", "agent.n_step": 1}
        reasons["goals"] = "hindsight replay suits an env with achieved_goal, desired_goal and compute_reward"
    elif task.goal_fault:
        reasons["goals"] = f"no hindsight replay, because {task.goal_fault}"
    elif agent == "rainbow" and all(leaf.sizes for leaf in task.spaces.leaves):
        # Little carries over between categories, so the detours of exploring would stay in the values of rare states.
        values["agent.n_step"] = 2
    if actions.low and agent == "sac":
        is_careful = name == "frugal" and not task.is_endless  # Noise causes falls, and frugal has few steps to lose.
        entropy = CAREFUL_ENTROPY_PER_AMOUNT if is_careful else ENTROPY_PER_AMOUNT
        values["agent.target_entropy"] = round(entropy * len(actions.low), 2)
    is_unscaled = raw_rewards or given.get("agent.scale_rewards") is False  # No support is known to fit such returns.
    has_many = choice.preset in ("auto/discrete", "auto/discrete_calendar") and actions.sizes[0] > MOST_DISTRIBUTIONS
    if (is_unscaled or has_many) and not any("head" in key for key in given):
        values["choices.agent/head"] = "squared"
        choice = choice._replace(dropped=("agent.head",))
        if has_many:
            reasons["values"] = f"one mean for each of the {actions.sizes[0]:,} actions, as distributions would be slow"
    step_bytes = sum(part.nbytes for part in task.spaces.blank(1).parts()) / task.spaces.frames
    values["buffer.capacity"] = min(
        RECENT_STEPS if task.has_calendar else CAPACITY, max(int(BUFFER_BYTES / step_bytes), 1000)
    )
    _choose_exploration(choice, task, given)
    return choice


def _choose_horizon(choice: Choice, task: Task, given: dict[str, Any]) -> None:
    # Looking further ahead than needed only adds noise to the values. The horizon is a quarter of an episode.
    # Over a horizon of 100 steps, putting off a risky finish costs so little that greedy Q-learning may never try it.
    length = task.episode_length
    highest = 0.995 if choice.agent == "rainbow" else 0.99
    gamma = choice.values["agent.gamma"] = 0.99 if length is None else round(min(max(1 - 4 / length, 0.95), highest), 3)
    episodes = "episodes have no fixed length" if length is None else f"episodes last at most {length:,} steps"
    if "agent.gamma" not in given:
        choice.reasons["discount"] = f"{gamma}, because {episodes}"


def _choose_variant(choice: Choice, task: Task, given: dict[str, Any]) -> str:
    """The ending of the preset's name."""
    from rltrain.networks.encoders import NATURE_SMALLEST_SIDE

    values = choice.values
    reasons = choice.reasons
    layouts = [image_layout(leaf, task.spaces.frames, "auto") for leaf in task.spaces.leaves]
    if sides := [min(layout[0][1:]) for layout in layouts if layout]:
        reasons["network"] = "a convolutional encoder, with fewer and gentler updates, because it sees images"
        if min(sides) >= NATURE_SMALLEST_SIDE and not any(key.startswith("network.encoder") for key in given):
            values["choices.network"] = "small_cnn"
        return "_images"
    if task.has_goals:
        return "_goals"
    if task.has_calendar:
        return "_calendar"
    if choice.agent != "sac" or not task.is_endless:
        return ""
    if task.is_body and task.episode_length:
        # A robot that has fallen stays down until the time limit. With many copies, most early steps would be of that,
        # and it would learn to move lying down. And longer sums of rewards would mostly add the noise of its joints.
        values.setdefault("env.num_envs", min(max(STEPS_BETWEEN_STARTS // task.episode_length, 1), MOST_COPIES))
        values |= {"agent.n_step": 1, "agent.twin_critics": True}
    else:
        reasons["critics"] = "one in place of two, because random play found no final state to be cautious of"
    return "_endless"


def _choose_exploration(choice: Choice, task: Task, given: dict[str, Any]) -> None:
    agent = choice.agent
    values = choice.values
    reasons = choice.reasons
    # Holding an action carries the agent somewhere. With many joints it only holds a pose, such as lying on its back.
    hold = max(min((task.episode_length or PATIENCE_STEPS) // 4, LONGEST_HOLD) // task.spaces.actions.dimensions**2, 1)
    if task.has_calendar:
        # There is no exit to find and no fall to avoid. The hard part is to see small gains beside large costs.
        hold = 1
        values["agent.forgetting"] = 2.0
        if agent == "rainbow":
            values |= {"agent.noise_hold": 0, "agent.epsilon.start": 0.05}
        reasons["precision"] = "it explores gently and forgets early steps, because every episode has the same length"
    warmup = max(WARMUP_HOLDS * hold, WARMUP_STEPS)
    if agent == "rainbow" and task.is_guided and not task.has_calendar:
        # Held actions would only fill the buffer with disasters, which teach the agent to do nothing.
        hold = 1
        warmup = GUIDED_WARMUP_STEPS
    if task.is_body and choice.preset == "frugal/continuous_endless":
        # At so many updates a step, the agent would settle for the first gait that a few episodes suggest.
        warmup = BODY_WARMUP_STEPS
        # The gait improves faster without the steps of gaits that it has outgrown.
        recent = max(BODY_RECENT_STEPS, int(_number(given, "trainer.total_steps", 0) / 5))
        values["buffer.capacity"] = min(values["buffer.capacity"], recent)
    if given.get("data.path"):
        hold = 1
        warmup = GUIDED_WARMUP_STEPS
        values |= {"data.clone_updates": CLONE_UPDATES, "data.imitation": 1.0}
    steps = _number(given, "trainer.total_steps", math.inf)
    capacity = _number(given, "buffer.capacity", values["buffer.capacity"])
    values["agent.random_hold"] = hold
    values["trainer.warmup_steps"] = int(min(warmup, steps / 10, capacity / 2))
    if not given.keys() & {"trainer.warmup_steps", "agent.random_hold", "data.path"}:
        held = f", each action held for up to {hold} to reach rewards that are far away" if hold > 1 else ""
        reasons["explores"] = f"first with {values['trainer.warmup_steps']:,} random steps{held}"


def _number(given: dict[str, Any], key: str, default: float) -> float:
    """A value of the wrong kind is reported later, by the config check."""
    value = given.get(key)
    return value if isinstance(value, int | float) and value > 0 else default
