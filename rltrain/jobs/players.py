"""Policies and baselines that play a run's closing episodes, a few more at a time."""

import dataclasses
from collections.abc import Callable

import safetensors.torch

from rltrain.agents.weights import load_policy_weights
from rltrain.config import candidates
from rltrain.config.trees import Config
from rltrain.jobs.agents import build_agent
from rltrain.kernels.devices import CPU
from rltrain.randomness.seeds import Stream
from rltrain.runs.best import Kept
from rltrain.training.evaluation import Abandoned, Baseline, Evaluator, Played


class Player:
    def __init__(self, play: Callable[[int, int], Played | None], played: Played | None = None) -> None:
        """`play` takes the number of the first episode, and how many to play."""
        self._play = play
        self._played = played

    def until(self, episodes: int) -> Played:
        """All that it has played, which is at least this many."""
        before = self._played
        done = 0 if before is None else len(before.returns)
        if before is not None and done >= episodes:
            return before
        if (more := self._play(done, episodes - done)) is None:
            raise Abandoned
        self._played = more if before is None else before.joined(more)
        return self._played


class Players:
    """All that come from one stream play the same episodes."""

    def __init__(self, config: Config, evaluator: Evaluator, abandon: Callable[[], object]) -> None:
        """`config` is the run's, and `evaluator` that of any of its candidates."""
        self._config = config
        self._evaluator = evaluator
        self._abandon = abandon

    def policy(self, kept: Kept, stream: Stream, played: Played | None = None) -> Player:
        config = candidates.config_of(self._config, kept.candidate)
        recalled = {name: config["env"][name] for name in ("history", "clock")}
        spaces = self._evaluator.spaces.plain.recalling(**recalled)

        def play(first: int, count: int) -> Played | None:
            agent = build_agent(config, spaces, CPU, learner=False).eval()
            load_policy_weights(agent, safetensors.torch.load(kept.weights))
            evaluator = dataclasses.replace(
                self._on(stream, first, count),
                factory=self._evaluator.factory.changed(**recalled),
                spaces=spaces,
                epsilon=agent.eval_epsilon,
                memory_size=agent.policy.memory_size,
            )
            return evaluator(agent.policy.greedy, self._abandon)

        return Player(play, played)

    def baseline(self, rule: Baseline, stream: Stream, played: Played | None = None) -> Player:
        return Player(lambda first, count: self._on(stream, first, count).baseline(rule, self._abandon), played)

    def _on(self, stream: Stream, first: int, count: int) -> Evaluator:
        return dataclasses.replace(self._evaluator, stream=stream, first=first, episodes=count, warned=True)
