"""What `agent=auto` chooses, from an env's spaces and the length of its episodes. It never looks at the env's id.

The settings that are the same for every env of a kind are in conf/preset/auto/.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from rltrain.config.check import check_group
from rltrain.config.instantiate import build_group
from rltrain.config.resolving import resolve_group
from rltrain.config.trees import ABSENT, Config
from rltrain.data.settings import CLONE_UPDATES
from rltrain.errors import UsageError

if TYPE_CHECKING:
    from rltrain.envs import EnvBatch
    from rltrain.spaces import Spaces

CHOOSERS = ("auto", "frugal")
PROBED_EPISODES = 5
PROBED_STEPS = 400
PROBED_REWARDS = 40
LONGEST_HOLD = 50
WARMUP_STEPS = 4000
GUIDED_WARMUP_STEPS = 1000
WARMUP_HOLDS = 200  # The warm-up is also at least this many times as long as the longest hold.
CAPACITY = 300_000
RECENT_STEPS = 50_000
BUFFER_BYTES = 2e9
STEPS_BETWEEN_STARTS = 1600  # Over all copies.
MOST_COPIES = 8
JOINTS_OF_A_BODY = 3
ENTROPY_PER_AMOUNT = -1 / 3
CAREFUL_ENTROPY_PER_AMOUNT = -1 / 2
BODY_WARMUP_STEPS = 10_000
BODY_RECENT_STEPS = 20_000


class Task(NamedTuple):
    spaces: "Spaces"
    episode_length: int | None  # The time limit, or the step at which the env always ends an episode by itself.
    has_calendar: bool  # It has no time limit, but ends every episode at the same step.
    is_endless: bool  # Random play never reached a final state.
    is_guided: bool  # Most steps of random play had a reward of their own, so rewards lead the way.
    alone: bool  # It must not repeat actions, or its copies cannot run side by side.
    has_goals: bool = False  # Hindsight can relabel its steps.
    goal_fault: str | None = None  # Why it cannot, though the observation has goals.

    @property
    def fits_dqn(self) -> bool:
        return self.spaces.actions.kind == "Discrete"

    @property
    def is_body(self) -> bool:
        """It has several joints, and random play never reached a final state."""
        return self.is_endless and self.spaces.actions.dimensions >= JOINTS_OF_A_BODY


class Choice(NamedTuple):
    agent: str
    preset: str
    values: dict[str, Any]  # By dotted key, on top of the preset.
    reasons: dict[str, str]


def probe(config: Config) -> Task:
    """Make one copy of the env. Random play shows how its episodes end, where that matters."""
    from rltrain.envs import EnvFailure, Episodes, goals, probe
    from rltrain.seeds import Stream

    factory = build_group({"env": check_group(resolve_group(config, "env"), "env")}, "env")
    hardware = factory.restore == "reset"
    episodes = Episodes(0, Stream.PROBE, total=PROBED_EPISODES, max_steps=PROBED_STEPS)
    try:
        alone = hardware or (not factory.vector and probe.probe(factory).alone is not None)
        with probe.trying(), probe.one_copy(factory, episodes) as envs:
            spaces = envs.spaces
            length, is_endless, is_guided = (None, False, False) if hardware else _play(envs)
        task = Task(spaces, spaces.time_limit or length, length is not None, is_endless, is_guided, alone)
        if goals.has_goals(spaces):
            goals.examine(factory)
            return task._replace(has_goals=True)
        return task
    except goals.Unfit as fault:
        return task._replace(goal_fault=fault.cause)
    except EnvFailure as error:
        raise UsageError(f"agent=auto tried the env, and {error}.") from error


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
    if (raw_rewards or given.get("agent.scale_rewards") is False) and not any("head." in key for key in given):
        values["agent.head"] = ABSENT
        values["choices.agent/head"] = "squared"  # No support is known to fit unscaled returns.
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
    from rltrain.spaces import image_layout

    agent, _, values, reasons = choice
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
    if agent != "sac" or not task.is_endless:
        return ""
    if task.is_body and task.episode_length:
        # Only the time limit gets a fallen body back on its feet. Many copies would all lie there for so long that
        # the agent learned to move lying down. And longer sums of rewards would mostly add the noise of its joints.
        values.setdefault("env.num_envs", min(max(STEPS_BETWEEN_STARTS // task.episode_length, 1), MOST_COPIES))
        values |= {"agent.n_step": 1, "agent.twin_critics": True}
    else:
        reasons["critics"] = "one in place of two, because random play found no final state to be cautious of"
    return "_endless"


def _choose_exploration(choice: Choice, task: Task, given: dict[str, Any]) -> None:
    agent, preset, values, reasons = choice
    # Holding an action carries the agent somewhere. With many joints it only holds a pose, such as lying on its back.
    hold = max(min((task.episode_length or PROBED_STEPS) // 4, LONGEST_HOLD) // task.spaces.actions.dimensions**2, 1)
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
    if task.is_body and preset == "frugal/continuous_endless":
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


def _play(envs: "EnvBatch") -> tuple[int | None, bool, bool]:
    """The step at which the env ends every episode by itself, if any; `is_endless`; and `is_guided`."""
    import numpy as np

    from rltrain.envs import EnvFailure

    rng = np.random.default_rng(0)
    lengths = set()
    rewards: list[float] = []
    is_endless = not envs.spaces.actions.is_one_choice  # Only SAC asks.
    may_have_calendar = envs.spaces.time_limit is None
    try:
        envs.start()
        while len(envs.playing) and (is_endless or may_have_calendar or len(rewards) < PROBED_REWARDS):
            stepped = envs.step(envs.spaces.actions.sample(rng, 1, envs.obs.mask))
            rewards.append(stepped.reward.item())
            is_endless = is_endless and not stepped.terminated.item()
            for episode in stepped.finished:
                lengths.add(episode.length)
                may_have_calendar = may_have_calendar and not episode.capped and len(lengths) == 1
    except EnvFailure as error:  # The run will meet it too, and can save itself or skip it.
        if not error.skippable:
            raise
    is_guided = len(set(rewards[:PROBED_REWARDS])) > PROBED_REWARDS / 2
    return (lengths.pop() if may_have_calendar and lengths else None), is_endless, is_guided


def _number(given: dict[str, Any], key: str, default: float) -> float:
    """A value of the wrong kind is reported later, by the config check."""
    value = given.get(key)
    return value if isinstance(value, int | float) and value > 0 else default
