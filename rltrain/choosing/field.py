"""Which candidates `agent=auto` tries, and how they share the budget. It never looks at the env's id.

They differ in kind, since no one setting suits every problem, and the run judges them on the user's own objective.
"""

import math
from collections.abc import Sequence

from rltrain.choosing.candidate import Candidate, Given, number
from rltrain.choosing.replay import choose_discount, with_replay
from rltrain.choosing.task import Task

LEAST_STEPS = 200_000  # With a smaller budget, there is one candidate.
LEAST_STEPS_WITH_LIMITS = 600_000  # Each must also find its prices.
LEAST_MINUTES = 2.0
LEAST_STEPS_TO_IDLE = 20_000
ROLLOUT = 2048  # Steps of all envs together.
SHORTEST_ROLLOUT = 16  # Of each env.
LONGEST_HISTORY = 10
WIDEST_HISTORY = 256  # Inputs.
WIDEST_STEP = 128
EVEN_STEPS = {"trainer.total_steps": 327_680, "trainer.eval_every": 65_536}  # About half of what both PPOs have.
SETS_HORIZONS = 4  # In an episode whose end cannot be seen coming.
# The beginnings of keys that every candidate has, but that suit only the one with replay.
FOR_ONE = (
    *("trainer.warmup_steps", "trainer.update", "trainer.max_updates", "trainer.actor", "data.path"),
    *("choices.buffer", "buffer._target_", "agent._target_"),
)
OF_NETWORKS = ("agent.", "network.", "choices.agent/", "choices.network", "env.history", "env.clock")
IDLES = (
    "most of the reward is the same whatever is done, so half of the steps replay each episode with a constant action, "
    "and the agent learns from the difference"
)


def planned_steps(given: Given) -> float:
    """A run that trains in stages plans for the end of its schedules."""
    return number(given, "trainer.schedule_steps", number(given, "trainer.total_steps"))


def survey_steps(given: Given, chooser: str) -> int:
    """How many random steps may go into finding the shape of an episode."""
    return int(min(max(planned_steps(given) / 30, 2000), 3000 if chooser == "frugal" else 20_000))


def may_idle(given: Given, chooser: str) -> bool:
    """Whether the run can spare half of its steps for `env.subtract_idle`."""
    return chooser == "auto" and planned_steps(given) >= LEAST_STEPS_TO_IDLE and not given.get("data.path")


def why_one(task: Task, given: Given, chooser: str) -> str | None:
    """Why there can be only one candidate, if that is so."""
    least = LEAST_STEPS_WITH_LIMITS if _has_limits(given) else LEAST_STEPS
    is_short = planned_steps(given) < least or number(given, "trainer.max_minutes") < LEAST_MINUTES
    keys = [key for key, value in given.items() if key.startswith(FOR_ONE) and value is not None]
    causes = [
        (chooser == "frugal", "steps are expensive"),
        (task.is_hardware, "env.restore=reset stands for hardware"),
        (task.has_goals, "hindsight replay has no rival"),
        (task.spaces.sets, "each step with sets takes far more arithmetic"),
        (task.image_sides, "the others would need far more steps of images"),
        (is_short, f"several would need {least:,} steps and {LEAST_MINUTES:g} minutes"),
        (given.get("trainer.eval_episodes") == 0, "none could be scored with trainer.eval_episodes=0"),
        *((True, f"you set {key.removeprefix('choices.')}") for key in keys),
    ]
    return next((reason for holds, reason in causes if holds), None)


def safest(task: Task, given: Given, raw_rewards: bool, chooser: str, is_alone: bool) -> Candidate:
    """The one that needs the fewest steps. With `raw_rewards`, a given value is in the env's reward units."""
    is_sparing = chooser == "frugal" or task.is_hardware or any(key.startswith(FOR_ONE) for key in given)
    if task.spaces.sets and (not is_sparing or (task.spaces.picked and not task.spaces.actions.is_one_choice)):
        return _for_sets(task, given)
    if not task.spaces.actions.bounded:
        return _discounted(task, given, chooser, is_alone)
    candidate = with_replay(task, given, raw_rewards, chooser, is_alone)
    shape = task.shape
    has_no_other_cure = is_alone and chooser == "auto" and shape.has_offset and shape.is_final
    if task.idles or (has_no_other_cure and not (task.is_vector or task.has_goals or given.get("data.path"))):
        candidate.values["env.subtract_idle"] = True
        candidate.reasons["idles"] = IDLES
    return candidate


def shares(steps: Sequence[int], budget: float) -> list[int]:
    """`steps` are what each would take by itself. All but the last get whole rollouts.

    The first has the cheapest steps and so the most, and it is the first to give some up.
    """
    if not math.isfinite(budget):
        return list(steps)
    lacking = max(sum(steps) - int(budget), 0)
    steps = [max(steps[0] - lacking, min(steps[:2])), *steps[1:]]
    unit = 2 * ROLLOUT
    first = [max(round(own * budget / sum(steps) / unit), 1) * unit for own in steps[:-1]]
    return [*first, int(budget) - sum(first)]


def rivals(task: Task, given: Given) -> list[Candidate]:
    """Those that train before the `safest`, the cheapest first. A table takes that one's place."""
    from rltrain.agents.table import fits_a_table

    if task.spaces.sets:
        return []
    remembering = [] if (candidate := _with_history(task, given)) is None else [candidate]
    if fits_a_table(task.spaces) and not _has_limits(given) and not any(key.startswith(OF_NETWORKS) for key in given):
        values = _rollouts(task, given, 8) | {"trainer.total_steps": 790_000 if remembering else 990_000}
        why = "counts what follows each state and action, and plans on that"
        return [*remembering, Candidate("table", "table", "auto/table", values, {"table": why})]
    both = [_patient(task, given), *remembering]
    if remembering and 0 < both[0].values.get("agent.gamma", 1) < 1:  # Only the second has the user's own objective.
        for rival in both:
            rival.values.update(EVEN_STEPS)
    return both


def _has_limits(given: Given) -> bool:
    return any(key.startswith("trainer.constraints") and value not in (None, {}) for key, value in given.items())


def _patient(task: Task, given: Given) -> Candidate:
    shape = task.shape
    values = _rollouts(task, given, 16)
    why = "maximizes the whole return, with no discount"
    if shape.is_immediate and not _has_limits(given):  # A limit may be on a metric of the whole episode.
        values |= {"agent.gamma": 0.0, "env.finite_horizon": False}
        why = "judges each action by its own reward, since none changed anything later in a trial"
    elif shape.length is not None and not shape.shows_time:
        # It could not tell when the end is near.
        gamma = round(max(1 - 1 / shape.length, 0.5), 4)
        values |= {"agent.gamma": gamma, "env.finite_horizon": False}
        why = f"looks a whole episode ahead, with a discount of {gamma}"
    return _idling(task, Candidate("ppo", "ppo", "auto/ppo", values, {"ppo": f"{why}, and allows for rare losses"}))


def _for_sets(task: Task, given: Given) -> Candidate:
    """A set that shrinks to the end of its episode shows how near that is."""
    shape = task.shape
    values = _rollouts(task, given, 16)
    if not (shape.is_final or shape.ends_early or shape.shows_time):
        gamma = round(max(1 - SETS_HORIZONS / (shape.length or 400), 0.9), 4)
        values |= {"agent.gamma": gamma, "env.finite_horizon": False}
    return Candidate("ppo", "ppo", "auto/sets", values, {"chose": "ppo, with one network for all elements of a set"})


def _with_history(task: Task, given: Given) -> Candidate | None:
    spaces = task.spaces
    width = spaces.recalling(2, None).leaves[-1].shape[0] - spaces.recalling(1, None).leaves[-1].shape[0]
    has_memory = spaces.frames > 1 or given.keys() & {"env.history", "env.clock", "network.memory"}
    length = task.shape.length
    history = min(WIDEST_HISTORY // width, LONGEST_HISTORY, (length or math.inf) - 1) if width <= WIDEST_STEP else 0
    if has_memory or not (history or (length and not task.shape.shows_time)):
        return None
    values = _rollouts(task, given, 16) | {"env.history": history, "env.clock": length}
    seen = f"the last {history} observations and actions" if history else "no more of the past"
    why = f"has no discount, and also sees the step's number and {seen}"
    return _idling(task, Candidate("ppo_history", "ppo", "auto/ppo_history", values, {"ppo_history": why}))


def _discounted(task: Task, given: Given, chooser: str, is_alone: bool) -> Candidate:
    why = f"ppo, because the env has {task.spaces.actions.describe()} and SAC takes no unbounded amounts"
    values = {"env.num_envs": 1} if task.alone else {}
    candidate = Candidate("ppo_discounted", "ppo", f"{chooser}/unbounded", values, {"chose": why})
    choose_discount(candidate, task, given, is_alone)
    return candidate


def _rollouts(task: Task, given: Given, usual_copies: int) -> Given:
    copies = int(number(given, "env.num_envs", 1 if task.alone else usual_copies))
    steps = max(ROLLOUT, number(given, "agent.batch_size", 0))
    return {"env.num_envs": copies, "buffer.rollout_steps": max(math.ceil(steps / copies), SHORTEST_ROLLOUT)}


def _idling(task: Task, candidate: Candidate) -> Candidate:
    """Without a discount, a constant in each reward adds up to values that drown what the agent can change."""
    if (task.shape.is_mostly_luck or task.shape.has_offset) and not task.is_vector:
        candidate.values["env.subtract_idle"] = True
        candidate.reasons["idles"] = IDLES
    return candidate
