"""The candidate that learns from a replay buffer. It needs the fewest steps, so it is the one that trains if only one
does. The settings that are the same for every env of a kind are in conf/preset/auto/ and conf/preset/frugal/."""

from rltrain.choosing.candidate import Candidate, Given, number
from rltrain.choosing.task import Task
from rltrain.data.settings import CLONE_UPDATES

LONGEST_HOLD = 50
WARMUP_STEPS = 4000
WARMUP_HOLDS = {"auto": 300, "frugal": 100}  # The warm-up is also at least this many times as long as the longest hold.
GUIDED_WARMUP_STEPS = 1000
HARDWARE_WARMUP_STEPS = 200
CAPACITY = 300_000
SHORT_EPISODE = 20
UNDISCOUNTED_STEPS = 8  # Without a discount, the error of each bootstrap stays in all earlier values.
RECENT_STEPS = 50_000
BUFFER_BYTES = 2e9
STEPS_BETWEEN_STARTS = 2000  # Over all copies.
MOST_COPIES = 8
ENTROPY_PER_AMOUNT = -1 / 3
CAREFUL_ENTROPY_PER_AMOUNT = -1 / 2
IDLING_ENTROPY_PER_AMOUNT = -1.0
MOST_DISTRIBUTIONS = 20  # Each action's distribution has its own 64 outputs, and the time of an update grows with them.
FRUGAL_WARMUP_STEPS = 10_000
FRUGAL_RECENT_STEPS = 20_000


def with_replay(task: Task, given: Given, raw_rewards: bool, chooser: str, is_alone: bool) -> Candidate:
    """With `raw_rewards`, one of the `given` values is in the env's reward units."""
    actions = task.spaces.actions
    agent, kind = ("rainbow", "discrete") if actions.is_one_choice else ("sac", "continuous")
    why = "Q-learning suits a single choice" if actions.is_one_choice else "SAC takes any mix of those"
    reasons = {"chose": f"{agent}, because the env has {actions.describe()} and {why}"}
    candidate = Candidate(agent, agent, f"{chooser}/{kind}", {"env.num_envs": 1} if task.alone else {}, reasons)
    candidate = candidate._replace(preset=candidate.preset + _variant(candidate, task, given, chooser))
    values = candidate.values
    choose_discount(candidate, task, given, is_alone)
    if task.has_goals:
        # Later steps of a window aimed at another goal than the new one, so the targets take one step only.
        values |= {"choices.buffer": "hindsight", "agent.n_step": 1}
        reasons["goals"] = "hindsight replay suits an env with achieved_goal, desired_goal and compute_reward"
    elif task.goal_fault:
        reasons["goals"] = f"no hindsight replay, because {task.goal_fault}"
    elif agent == "rainbow" and all(leaf.sizes for leaf in task.spaces.leaves):
        # Little carries over between categories, so the detours of exploring would stay in the values of rare states.
        values["agent.n_step"] = 2
    elif agent == "rainbow" and task.shape.length and task.shape.length < SHORT_EPISODE:
        values["agent.n_step"] = 2  # Longer returns would be mostly the luck of exploring.
    if values["agent.gamma"] == 1:
        values["agent.n_step"] = UNDISCOUNTED_STEPS
    if actions.low:
        is_careful = chooser == "frugal" and not _is_endless(task)  # Noise causes falls, and it has few steps to lose.
        entropy = CAREFUL_ENTROPY_PER_AMOUNT if is_careful else ENTROPY_PER_AMOUNT
        entropy = IDLING_ENTROPY_PER_AMOUNT if task.idles else entropy
        values["agent.target_entropy"] = round(entropy * len(actions.low), 2)
    is_unscaled = raw_rewards or given.get("agent.scale_rewards") is False  # No support is known to fit such returns.
    is_plain = chooser == "auto" and actions.is_one_choice and not (task.image_sides or task.has_goals)
    has_many = is_plain and actions.sizes[0] > MOST_DISTRIBUTIONS
    if (is_unscaled or has_many) and not any(key.startswith(("agent.head", "choices.agent/head")) for key in given):
        values["choices.agent/head"] = "squared"
        candidate = candidate._replace(dropped=("agent.head",))
        if has_many:
            reasons["values"] = f"one mean for each of the {actions.sizes[0]:,} actions, as distributions would be slow"
    step_bytes = sum(part.nbytes for part in task.spaces.blank(1).parts()) / task.spaces.frames
    values["buffer.capacity"] = min(CAPACITY, max(int(BUFFER_BYTES / step_bytes), 1000))
    _choose_exploration(candidate, task, given, chooser)
    return candidate


def choose_discount(candidate: Candidate, task: Task, given: Given, is_alone: bool) -> None:
    """Looking less far ahead makes values less noisy, but may change which policy is best. So a candidate that has no
    rival to be judged against plans for the end, if it can see that coming."""
    # Random play seldom reaches a goal, so its longest episode shows the time limit of an env that keeps its own.
    length = (task.spaces.time_limit or task.shape.longest) if task.has_goals else task.shape.length
    # Over a horizon of 100 steps, putting off a risky finish costs so little that greedy Q-learning may never try it.
    highest = 0.995 if candidate.agent == "rainbow" and not task.image_sides else 0.99
    share = 1.5 if task.idles else 4  # Less noise allows a longer look ahead.
    gamma = highest if length is None else round(min(max(1 - share / length, 0.95), highest), 3)
    why = "episodes have no fixed length" if length is None else f"episodes last {length:,} steps"
    if is_alone and task.shape.shows_time and not task.has_goals:
        gamma = 1.0
        why += ", and the observation shows the time"
        candidate.values["env.finite_horizon"] = True
    candidate.values["agent.gamma"] = gamma
    if "agent.gamma" not in given:
        candidate.reasons["discount"] = f"{gamma}, because {why}"


def _is_endless(task: Task) -> bool:
    return not (task.shape.ends_early or task.is_hardware)


def _variant(candidate: Candidate, task: Task, given: Given, chooser: str) -> str:
    """The ending of the preset's name."""
    from rltrain.networks.encoders import NATURE_SMALLEST_SIDE

    if sides := task.image_sides:
        candidate.reasons["network"] = "a convolutional encoder, with fewer and gentler updates, because it sees images"
        if min(sides) >= NATURE_SMALLEST_SIDE and not any(key.startswith("network.encoder") for key in given):
            candidate.values["choices.network"] = "small_cnn"
        return "_images"
    if task.has_goals:
        return "_goals"
    is_timed = chooser == "auto" and task.shape.shows_time
    if candidate.agent != "sac" or not _is_endless(task):
        return "_timed" if is_timed else ""
    if task.shape.length and chooser == "auto":
        # A system that has gone wrong stays so until its episode ends. With many copies, that would fill the buffer.
        candidate.values.setdefault("env.num_envs", min(max(STEPS_BETWEEN_STARTS // task.shape.length, 1), MOST_COPIES))
    return "_idling" if task.idles else "_timed" if is_timed else "_endless"


def _choose_exploration(candidate: Candidate, task: Task, given: Given, chooser: str) -> None:
    values = candidate.values
    # Holding an action carries the agent somewhere. With many joints it only holds a pose, such as lying on its back.
    reach = min((task.shape.length or 4 * LONGEST_HOLD) // 4, LONGEST_HOLD)
    hold = max(reach // task.spaces.actions.dimensions**2, 1)
    warmup = max(WARMUP_HOLDS[chooser] * hold, WARMUP_STEPS)
    if candidate.preset == "frugal/continuous_endless":
        # At so many updates a step, the agent would settle for the first behaviour that a few episodes suggest.
        warmup = FRUGAL_WARMUP_STEPS
        # It then improves faster without the steps of behaviours that it has outgrown.
        recent = max(FRUGAL_RECENT_STEPS, int(number(given, "trainer.total_steps", 0) / 5))
        values["buffer.capacity"] = min(values["buffer.capacity"], recent)
    if candidate.preset.endswith("_timed"):
        values["buffer.capacity"] = min(values["buffer.capacity"], RECENT_STEPS)
    if given.get("data.path"):
        hold = 1
        warmup = GUIDED_WARMUP_STEPS
        values |= {"data.clone_updates": CLONE_UPDATES, "data.imitation": 1.0}
    if task.is_hardware:
        hold = 1
        warmup = HARDWARE_WARMUP_STEPS
        values["trainer.update_every"] = 1  # Its steps take far longer than an update does.
        if candidate.agent == "rainbow":
            values["agent.noise_hold"] = 0
    capacity = number(given, "buffer.capacity", values["buffer.capacity"])
    values["agent.random_hold"] = hold
    values["trainer.warmup_steps"] = int(min(warmup, number(given, "trainer.total_steps") / 10, capacity / 2))
    if not given.keys() & {"trainer.warmup_steps", "agent.random_hold", "data.path"}:
        held = f"; half of the envs hold each action for up to {hold}, to reach distant rewards" if hold > 1 else ""
        candidate.reasons["explores"] = f"first with {values['trainer.warmup_steps']:,} random steps{held}"
