"""Goal envs: finding out how their `compute_reward` may be called, and whether hindsight can rely on it."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rltrain.envs.failures import EnvFailure
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.reading.goal_calls import REWARD, TERMINATED, Question
from rltrain.envs.stepping.batch import EnvBatch
from rltrain.envs.trials import copies
from rltrain.envs.trials.play import Seen
from rltrain.spaces import Spaces
from rltrain.text.figures import figure
from rltrain.types import Array, Goals, same_rewards

ACHIEVED = "achieved_goal"
DESIRED = "desired_goal"
TRIAL_STEPS = 97  # A prime, so that a batch is unlikely to have the shape of a goal.

Leaves = Sequence[Array]


class Unfit(Exception):
    """Hindsight would be wrong or impossible on this env. The message completes "It cannot use hindsight, because"."""


@dataclass(frozen=True)
class GoalRules:
    """What a trial has shown of an env."""

    spaces: Spaces
    achieved: tuple[int, ...]  # Among the observation's leaves.
    desired: tuple[int, ...]
    batched: dict[str, bool]  # For each method that the env has, whether it takes batches.
    reward_at_goal: float = 0.0
    ends_at_goal: bool = True

    def ask(self, envs: EnvBatch, method: str, achieved: Leaves, desired: Leaves, **changes: Any) -> Any:
        paths = tuple(self.spaces.leaves[i].path[1:] for i in self.achieved)
        question = Question(method, paths, achieved, desired, self.batched.get(method, False))
        return envs.ask("judge_goals", question._replace(**changes))

    def goals(self, envs: EnvBatch) -> Goals:
        """With the first env of `envs` as the judge."""

        def reward(achieved: Leaves, desired: Leaves) -> Array:
            return self.ask(envs, REWARD, achieved, desired)

        def terminated(achieved: Leaves, desired: Leaves) -> Array:
            return self.ask(envs, TERMINATED, achieved, desired) != 0

        return Goals(self.achieved, self.desired, reward, terminated if TERMINATED in self.batched else None)


class _Trial(NamedTuple):
    achieved: Leaves
    desired: Leaves
    desired_before: Leaves  # An env may show its next goal as soon as the last one is reached.
    rewards: Array
    infos: list[dict[str, Any]]


def has_goals(spaces: Spaces) -> bool:
    return bool(_leaves_under(spaces, ACHIEVED) and _leaves_under(spaces, DESIRED))


def examine(envs: EnvBatch, steps: Sequence[Seen]) -> GoalRules:
    """`envs` took the `steps`. With none, any disagreement is left to be found later. Raises `Unfit`."""
    rules = _layout(envs.spaces)
    trial = _trial(steps, rules) if steps else None
    blank = _pick(rules, envs.spaces.blank(TRIAL_STEPS).leaves, rules.achieved)
    achieved, desired = (blank, blank) if trial is None else (trial.achieved, trial.desired)
    # The pairs hold both misses and hits, which a wrong batch would mix up.
    firsts = [np.concatenate([leaf, leaf[:1], leaf]) for leaf in achieved]
    seconds = [np.concatenate([wanted, wanted[:1], leaf]) for wanted, leaf in zip(desired, achieved, strict=True)]
    for method in (REWARD, TERMINATED):
        if (batched := _takes_batches(envs, rules, method, firsts, seconds, trial)) is not None:
            rules.batched[method] = batched
    if REWARD not in rules.batched:
        raise Unfit(f"the env has no {REWARD}. Give it a method {REWARD}(achieved_goal, desired_goal, info)")
    at_goal = rules.ask(envs, REWARD, achieved, achieved)
    if trial is not None:
        _compare(envs, rules, trial, at_goal)
    ends = TERMINATED not in rules.batched or bool(rules.ask(envs, TERMINATED, achieved, achieved).all())
    return dataclasses.replace(rules, reward_at_goal=float(np.abs(at_goal).max()), ends_at_goal=ends)


@contextlib.contextmanager
def judge(factory: EnvFactory) -> Iterator[EnvBatch]:
    """A copy of the env that is never stepped, so that nothing that its methods do can change an episode."""
    with contextlib.ExitStack() as stack:
        with copies.trying():
            envs = stack.enter_context(copies.one_copy(factory))
            if factory.restore != "reset":
                envs.start()
        yield envs


def _leaves_under(spaces: Spaces, key: str) -> tuple[int, ...]:
    return tuple(i for i, leaf in enumerate(spaces.leaves) if leaf.path[:1] == (key,))


def _layout(spaces: Spaces) -> GoalRules:
    if not has_goals(spaces):
        raise Unfit(f"the observation has no goals. Make it a Dict with the keys {ACHIEVED} and {DESIRED}")
    indices = _leaves_under(spaces, ACHIEVED), _leaves_under(spaces, DESIRED)
    achieved, desired = (
        [(leaf.path[1:], leaf.shape, leaf.sizes, leaf.starts, leaf.dtype[0] == "f") for leaf in leaves]
        for leaves in ([spaces.leaves[i] for i in side] for side in indices)
    )
    if achieved != desired:
        raise Unfit(f"an {ACHIEVED} cannot stand in for a {DESIRED}. Give the two the same space")
    return GoalRules(spaces, *indices, batched={})


def _pick(rules: GoalRules, leaves: Leaves, indices: tuple[int, ...]) -> list[Array]:
    return [leaves[i] if rules.spaces.frames == 1 else leaves[i][:, -1] for i in indices]


def _trial(steps: Sequence[Seen], rules: GoalRules) -> _Trial:
    before = [np.concatenate(leaf) for leaf in zip(*(step.obs.leaves for step in steps), strict=True)]
    after = [np.concatenate(leaf) for leaf in zip(*(step.next_obs.leaves for step in steps), strict=True)]
    return _Trial(
        achieved=_pick(rules, after, rules.achieved),
        desired=_pick(rules, after, rules.desired),
        desired_before=_pick(rules, before, rules.desired),
        rewards=np.array([step.reward for step in steps]),
        infos=[step.info or {} for step in steps],
    )


def _takes_batches(
    envs: EnvBatch, rules: GoalRules, method: str, achieved: Leaves, desired: Leaves, trial: _Trial | None
) -> bool | None:
    """None if the env has no such method."""
    results: dict[bool, Any] = {}
    for batched in (True, False):
        try:
            results[batched] = rules.ask(envs, method, achieved, desired, batched=batched)
        except EnvFailure as error:
            failure = error
    if not results:
        if trial is not None and _with_infos(envs, rules, method, trial) is not None:
            raise Unfit(_needs_info(method))
        raise Unfit(f"in {method}, {failure}. Make it work from its two goals alone") from failure
    if any(values is None for values in results.values()):
        return None
    return True in results and bool(same_rewards(results[True], results.get(False, results[True])).all())


def _with_infos(envs: EnvBatch, rules: GoalRules, method: str, trial: _Trial) -> Array | None:
    with contextlib.suppress(EnvFailure):
        return rules.ask(envs, method, trial.achieved, trial.desired, batched=False, infos=trial.infos)
    return None


def _compare(envs: EnvBatch, rules: GoalRules, trial: _Trial, at_goal: Array) -> None:
    computed = rules.ask(envs, REWARD, trial.achieved, trial.desired)
    by_earlier_goal = rules.ask(envs, REWARD, trial.achieved, trial.desired_before)
    agrees = same_rewards(computed, trial.rewards) | same_rewards(by_earlier_goal, trial.rewards)
    informed = _with_infos(envs, rules, REWARD, trial)
    if informed is not None and not same_rewards(informed, computed).all():
        raise Unfit(_needs_info(REWARD))
    if not agrees.all():
        step = int(np.argmin(agrees))
        raise Unfit(
            f"{REWARD} disagrees with step: at step {step + 1} of random play, step paid {figure(trial.rewards[step])} "
            f"and {REWARD} gave {figure(computed[step])}. Let step return what {REWARD} gives, and take out any "
            "wrapper that changes rewards or goals"
        )
    if len(computed) == TRIAL_STEPS and same_rewards(at_goal, computed).all():
        raise Unfit(
            f"{REWARD} gives the same whether or not the two goals are equal. Compute it from its arguments, and not "
            "from the env's own goal"
        )


def _needs_info(method: str) -> str:
    return (
        f"{method} needs its info argument, and the info of a step holds only for the goal that the step really had. "
        f"Move what it reads there into {ACHIEVED}"
    )
