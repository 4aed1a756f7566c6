"""Saying when a run is not learning, with the evidence and what to change. None of it changes the training."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from rltrain.agents import Agent
from rltrain.kernels import to_array
from rltrain.measures import show
from rltrain.measures.comparing import Gap, gap, largest_rare_loss
from rltrain.spaces.actions import Actions
from rltrain.text.figures import counted, figure
from rltrain.training.evaluation import Played
from rltrain.training.learner import Latest
from rltrain.types import Array, Batch

LEAST_STEPS = 1000  # A shorter run is only a trial of the command.
PATIENCE_STEPS = 500_000  # The checks begin halfway through the budget, or here if that is sooner.
SURE = 2.0  # A difference counts once it is this many standard errors.
LEAST_EXPLAINED = 0.1
SAME_AMOUNT = 0.02  # Amounts that stay within this of each other, on their scale of -1 to 1, are one action.
LEAST_RISE = 0.05  # As a share of all that the agent has gained over random play.
SLIVER = 0.1
LEAST_EPISODES = 5
STREAK = 3  # During a run, greedy play must lag in this many evaluations in a row.


@dataclass(frozen=True, kw_only=True)
class Evidence:
    greedy: Played  # The latest evaluation, or at the end the chosen policy.
    random: Played  # Random play on the same episodes, or on the first of them.
    evaluations: Array  # The mean return of each evaluation so far.
    episodes: Array  # A record for each training episode so far, with its step, return and length.
    steps: int
    actions: Actions
    explained_variance: float | None
    final: bool = False  # Before the end, a run gets the benefit of the doubt, since learning has its ups and downs.
    may_go_on: bool = False  # The budget ended the run, and the policy is the newest.

    @cached_property
    def score(self) -> float:
        return float(np.mean(self.greedy.returns))

    @cached_property
    def baseline(self) -> float:
        return float(np.mean(self.random.returns))

    @cached_property
    def training(self) -> Array:
        """The returns of recent training episodes."""
        return self.returns_between(0.9, 1.0)

    @cached_property
    def lead(self) -> Gap:
        """Over random play."""
        return gap(self.greedy.returns, self.random.returns, largest_rare_loss(self.episodes["return"]))

    @cached_property
    def beats_random(self) -> bool | None:
        """None if these episodes cannot tell. A lead is none if it is a sliver of the way to the best episode seen."""
        lead = self.lead
        if lead.lowest > 0 or (not self.final and lead.lowest + self.evaluations.max() - self.score > 0):
            return True
        best = max(*self.greedy.returns, *self.random.returns, self.episodes["return"].max(initial=-np.inf))
        # Equal returns on a few episodes do not rule out that the policy reaches the best in some others.
        highest = max(lead.highest, lead.mean + (best - self.score) / lead.episodes)
        return False if highest <= SLIVER * (best - self.baseline) else None

    @cached_property
    def training_beats_random(self) -> bool:
        return len(self.training) >= LEAST_EPISODES and _surely_above(self.training, self.random.returns)

    @cached_property
    def is_stuck(self) -> bool:
        return self.beats_random is False and (self.final or not self.training_beats_random)

    def returns_between(self, start: float, end: float) -> Array:
        """Of the training episodes that ended between these shares of the steps so far."""
        steps = self.episodes["step"]
        return self.episodes["return"][(steps > start * self.steps) & (steps <= end * self.steps)]


def diagnose(evidence: Evidence) -> dict[str, str]:
    """A message for each thing that is wrong, by its name."""
    if message := constant_reward(evidence):  # It explains all the others.
        return {"constant_reward": message}
    checks = (greedy_lags, no_better_than_random, cannot_tell, critic_explains_nothing, one_action, still_improving)
    return {check.__name__: message for check in checks if (message := check(evidence))}


def constant_reward(evidence: Evidence) -> str | None:
    """A constant reward is still a signal if it adds up to different returns, as in CartPole."""
    returns = evidence.episodes["return"]
    lengths = evidence.episodes["length"]
    rewards = np.concatenate([evidence.greedy.reward_range, evidence.random.reward_range, returns / lengths])
    played = np.concatenate([evidence.greedy.returns, evidence.random.returns, returns])
    if not all(np.allclose(values, values[0], rtol=1e-9, atol=0) for values in (rewards, played)):
        return None
    return (
        f"The reward never varies: it was {figure(rewards[0])} at every step, and every episode had the same return, "
        "so none did better than another. Check the env's reward. If it is rare, add a reward for progress, or let "
        "an off-policy agent explore further, with a larger agent.random_hold and trainer.warmup_steps."
    )


def greedy_lags(evidence: Evidence) -> str | None:
    training = evidence.training
    if len(training) < LEAST_EPISODES or not _surely_above(training, evidence.greedy.returns):
        return None
    lag = training.mean() - (evidence.score if evidence.final else evidence.evaluations[-STREAK:].max())
    far = (training.mean() - evidence.baseline) / 2 if evidence.training_beats_random else training.std()
    if lag <= far:
        return None
    return (
        f"Greedy play is far below training: it scores {figure(evidence.score)}, where recent training episodes "
        f"average {figure(training.mean())}. The agent relies on its exploration noise, which often means that the "
        "observation hides something that it needs. Add that to the observation, or try env.frame_stack=4 or "
        "network.memory=lstm."
    )


def no_better_than_random(evidence: Evidence) -> str | None:
    if not evidence.is_stuck:
        return None
    return (
        f"The agent is no better than random play: {_against_random(evidence)}. Check that the observation shows what "
        "the reward depends on. Then train for longer."
    )


def cannot_tell(evidence: Evidence) -> str | None:
    if not evidence.final or evidence.beats_random is not None:
        return None
    return (
        f"The run cannot tell whether the agent is better than random play: {_against_random(evidence)}, which is "
        "within the noise. To find out, give rltrain evaluate the options --baseline random and --episodes 1000."
    )


def _against_random(evidence: Evidence) -> str:
    lead = evidence.lead
    return (
        f"it scores {figure(evidence.baseline + lead.mean)}, and random actions score {figure(evidence.baseline)} on "
        f"the same {counted(lead.episodes, 'episode')}"
    )


def got_worse(name: str, best: float, step: int, newest: float, lead: Gap, gain: float) -> str | None:
    """`lead` is that of earlier weights over the newest, and `gain` is the range of the run's evaluations."""
    if lead.lowest <= 0 or lead.mean <= SLIVER * gain:
        return None
    return (
        f"The agent got worse: its {name} fell from {show(name, best)} at step {step:,} to {show(name, newest)}. The "
        "run hands over the earlier weights. If you train for longer, try a lower agent.lr."
    )


def env_failed(failures: int, episodes: int) -> str:
    return (
        f"The env failed in {failures:,} of the policy's {counted(episodes, 'episode')}. Those count as no success, "
        "and as the lowest return. Training only cuts such episodes, so if the policy's actions cause the failures, "
        "have the env end the episode with a penalty instead."
    )


def worse_than_baseline(name: str, baseline: str, theirs: float, sign: int, lead: Gap) -> str | None:
    """`lead` is the agent's, with the `sign` that makes more better."""
    if lead.highest >= 0 or not math.isfinite(lead.mean):
        return None
    return (
        f"The agent is worse than your baseline {baseline}: its {name} is {show(name, theirs + sign * lead.mean)}, and "
        f"the baseline's is {show(name, theirs)} on the same {lead.episodes:,} episodes. Train for longer, or start "
        "from the baseline's episodes, with rltrain record and data.path."
    )


def critic_explains_nothing(evidence: Evidence) -> str | None:
    """Once a task is solved a critic may have nothing left to explain, so this counts only while the agent is stuck."""
    explained = evidence.explained_variance
    if not evidence.is_stuck or explained is None or explained >= LEAST_EXPLAINED:
        return None
    return (
        f"The critic explains nothing: it accounts for {max(explained, 0):.0%} of the variance of its targets. The "
        "reward may be mostly noise, or depend on something that is not in the observation. Add that to the "
        "observation, or try network.memory=lstm or a lower agent.lr."
    )


def one_action(evidence: Evidence) -> str | None:
    """If it beats random play, one action may well be the answer."""
    low, high = evidence.greedy.action_range
    if (high - low).max() > SAME_AMOUNT or evidence.actions.relative or not evidence.is_stuck:
        return None
    return (
        f"The agent takes one action only: {evidence.actions.show(low)} at every step of "
        f"{len(evidence.greedy.returns)} evaluation episodes. Unless that is the right answer, check that the "
        "observation changes, and explore more, with a higher agent.epsilon, agent.target_entropy or "
        "agent.entropy_coef, whichever this agent has."
    )


def still_improving(evidence: Evidence) -> str | None:
    training = evidence.training
    earlier = evidence.returns_between(0.7, 0.8)
    if not (evidence.may_go_on and evidence.training_beats_random and len(earlier) >= LEAST_EPISODES):
        return None
    rise = training.mean() - earlier.mean()
    if not _surely_above(training, earlier) or rise <= LEAST_RISE * (training.mean() - evidence.baseline):
        return None
    return (
        f"The agent was still improving when the budget ended: training returns rose from {figure(earlier.mean())} "
        f"to {figure(training.mean())} over the last quarter of the run. Raise trainer.total_steps."
    )


@torch.no_grad()
def explained_variance(agent: Agent, latest: Latest | None) -> float | None:
    """The share of the variance of the latest batch's value targets that the critic accounts for, if that is known."""
    if latest is None:
        return None
    batch = latest.batch
    if not isinstance(batch, Batch):
        return latest.update.metrics.get("explained_variance")
    values = agent.predicted_returns(batch)
    if values is None:
        return None
    following = batch._replace(obs=batch.next_obs, action=agent.policy.greedy(batch.next_obs)[0])
    next_values = agent.predicted_returns(following)
    assert next_values is not None
    targets = batch.reward + batch.discount * to_array(next_values.mean(-1))
    errors = targets - to_array(values.mean(-1))
    return float(1 - errors.var() / targets.var()) if targets.var() > 0 else None


def _surely_above(first: Array, second: Array | list[float]) -> bool:
    return first.mean() - np.mean(second) > SURE * math.hypot(_standard_error(first), _standard_error(second))


def _standard_error(values: Array | list[float]) -> float:
    return float(np.std(values, ddof=1) / math.sqrt(len(values))) if len(values) > 1 else 0.0
