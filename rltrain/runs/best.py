"""The weights that a run may yet hand over: those that have evaluated best, and each candidate's newest."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path

import safetensors.torch
from torch import Tensor

from rltrain.archives import ArchiveWriter
from rltrain.measures import Measures, Objective, often_fails
from rltrain.measures.limits import Limits, worst_excess
from rltrain.runs import snapshots
from rltrain.runs.snapshots import Snapshot
from rltrain.spaces import Spaces
from rltrain.types import Clock, State

MOST_HIGHEST = 2  # For each candidate, besides its newest.
WITH_LIMITS = 3, 2, 8  # The highest, the safest and the newest. A few episodes say little of which meet the limits.
BY_EPISODE = ("returns", "metrics", "length")


@dataclass(frozen=True, kw_only=True, eq=False)
class Kept:
    """Some weights, and their evaluation."""

    candidate: str | None
    counters: State  # The run's.
    earlier_steps: int  # Those of the run's steps that other candidates took.
    weights: bytes
    value_unit: float | None  # What the agent's value of 1 was worth.
    return_mean: float | None
    score: float | None  # By the objective.
    returns: list[float]
    metrics: list[dict[str, float]]
    length: float | None  # Of an episode, on average.

    @staticmethod
    def of(saved: State, weights: bytes) -> "Kept":
        facts = {x.name: saved[x.name] for x in fields(Kept) if x.name != "weights"}
        facts["counters"] = {name: saved["counters"][name] for name in Clock().counters()}
        return Kept(weights=weights, **facts)

    @property
    def step(self) -> int:
        return self.counters["steps"]

    @property
    def measures(self) -> Measures:
        return Measures(self.returns, self.metrics)

    @property
    def facts(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "weights"}

    def write(self, path: Path, config: bytes, spaces: Spaces, is_handed_over: bool) -> None:
        facts = {name: value for name, value in self.facts.items() if name not in BY_EPISODE}
        with ArchiveWriter(path) as writer:
            add_policy(writer, self.weights, config, spaces)
            writer.commit({"kind": "policy", **facts, "hands_over_best": is_handed_over})


class Shortlist:
    def __init__(self, objective: Objective, ranking_episodes: int | None, limits: Limits = ()) -> None:
        """With `ranking_episodes`, only that many of an evaluation's episodes count."""
        self.kept: list[Kept] = []  # In the order of their steps.
        self.chosen: Kept | None = None
        self.chooses = True  # A run that release 0.1.0 began hands over its newest weights.
        self._objective = objective
        self._limits = limits
        self.ranking_episodes = ranking_episodes

    @property
    def best(self) -> Kept | None:
        return self.chosen or max(self.kept, key=self._rank, default=None)

    def add(self, new: Kept) -> None:
        others = [kept for kept in self.kept if kept.candidate != new.candidate]
        own = [kept for kept in self.kept if kept.candidate == new.candidate and kept.step < new.step]
        own.append(new)
        highest, safest, newest = WITH_LIMITS if self._limits else (MOST_HIGHEST, 0, 1)
        ranked = sorted(own, key=self._rank, reverse=True)
        staying = [*ranked[:highest], *sorted(ranked, key=self._excess)[:safest], *own[-newest:]]
        self.kept = sorted([*others, *dict.fromkeys(staying)], key=lambda kept: kept.step)
        self.chosen = None

    def state_dict(self) -> State:
        finalists = [kept.facts for kept in self._others()]
        return {"best": self.best and self.best.facts, "finalists": finalists, "chooses": self.chooses}

    def files(self) -> Iterator[tuple[str, bytes]]:
        if self.best is not None:
            yield snapshots.BEST, self.best.weights
        yield from ((snapshots.finalist_file(kept.step), kept.weights) for kept in self._others())

    def load(self, snapshot: Snapshot) -> None:
        """No choice is restored, since a run that goes on chooses again."""
        saved = snapshot.state["recorder"]
        self.chooses = saved["chooses"]
        files = [(facts, snapshots.finalist_file(facts["counters"]["steps"])) for facts in saved["finalists"]]
        if saved["best"] is not None:
            files.append((saved["best"], snapshots.BEST))
        self.kept = sorted((Kept.of(facts, snapshot.read(name)) for facts, name in files), key=lambda kept: kept.step)

    def _others(self) -> list[Kept]:
        best = self.best
        return [kept for kept in self.kept if kept is not best]

    def _excess(self, kept: Kept) -> float:
        return worst_excess(self._limits, Measures([], kept.metrics[: self.ranking_episodes]))

    def _rank(self, kept: Kept) -> tuple[bool, float, float, float, int]:
        """Those that meet the limits come first. Of equal scores the higher return wins, and then the later."""
        count = self.ranking_episodes
        first = not often_fails(Measures([], kept.metrics[:count]).means()), -max(self._excess(kept), 0)
        if not count or not kept.returns:
            return *first, self._objective.merit(kept.score), kept.return_mean or 0, kept.step
        summary = Measures(kept.returns[:count], kept.metrics[:count]).summary()
        return *first, self._objective.merit(self._objective.score(summary)), summary["return_mean"], kept.step


def add_policy(writer: ArchiveWriter, weights: bytes, config: bytes, spaces: Spaces) -> None:
    writer.add(snapshots.CONFIG, config)
    writer.add(snapshots.SPACES, json.dumps(spaces.to_json()).encode())
    writer.add(snapshots.AGENT, weights)


def serialize(tensors: dict[str, Tensor]) -> bytes:
    """A step that diverges can still report a finite loss, so the weights are checked before they are kept."""
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    for name, tensor in copies.items():
        if tensor.is_floating_point() and not tensor.isfinite().all():
            raise FloatingPointError(f"the agent's tensor {name} is NaN or infinite")
    return safetensors.torch.save(copies)
