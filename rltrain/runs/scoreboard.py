"""A run's recent episodes and its evaluations, as numbers for its summary and as words for the user."""

import logging
import statistics
from collections import deque
from collections.abc import Collection, Iterable

from rltrain import measures
from rltrain.measures import RETURN, SUCCESS, Measures, Names, Objective
from rltrain.measures.limits import Limits, against, names_of, standing
from rltrain.runs.console import ONCE
from rltrain.text.figures import figure
from rltrain.types import State

logger = logging.getLogger(__name__)

RECENT_EPISODES = 100
MOST_TOLD = 4  # The metrics on an evaluation's line.
BLANK: State = {"return_mean": None, "return_std": None, "best_return_mean": None, "best_score": None, "diagnosis": {}}
BLANK |= {"metrics": {}, "success_interval": None, "training_metrics": {}, "baselines": {}}
BLANK |= {"constraints": {}, "constraints_met": None, "matches": []}
UNCHOSEN: State = {"chosen": None, "candidates": []}
BLANK |= UNCHOSEN


class Scoreboard:
    def __init__(self, objective: Objective, wanted: Collection[str], limits: Limits = ()) -> None:
        """`wanted` are the metrics that the user has named."""
        self.objective = objective
        self.curve: list[float] = []  # The objective at each evaluation.
        self._limits = limits
        self._wanted = {*wanted, objective.name, *names_of(limits)} - {RETURN}
        self._names = Names(self._wanted)
        self._recent: deque[dict[str, float]] = deque(maxlen=RECENT_EPISODES)

    def episodes(self, metrics: Iterable[dict[str, float]]) -> list[dict[str, float]]:
        """Gives the metrics to record for each."""
        kept = [own and self.admit(own) for own in metrics]
        self._recent.extend(kept)
        return kept

    def admit(self, metrics: dict[str, float]) -> dict[str, float]:
        kept = self._names.admit(metrics)
        if len(kept) < len(metrics):
            logger.warning(
                "The env's info has more than %d names of metrics, and the later ones are left out. Name any that "
                "you need under env.metrics.",
                measures.MOST_NAMES,
                extra=ONCE,
            )
        return kept

    def training_metrics(self) -> dict[str, float]:
        return Measures([], self._recent).means()

    def evaluation(
        self, step: int, played: Measures, baselines: dict[str, Measures], prices: dict[str, float]
    ) -> State:
        """Tell the user, and give its fields of the summary."""
        found = self.fields(played, baselines, prices)
        if (score := self.objective.score(found)) is not None:
            self.curve.append(score)
        words = []
        if played.returns:
            words.append(f"evaluation return {figure(found['return_mean'])} ± {figure(found['return_std'])}")
        words += [measures.show_limit(name, own) for name, own in found["constraints"].items()]
        for name in measures.foremost([x for x in found["metrics"] if x not in found["constraints"]], self.objective)[
            :MOST_TOLD
        ]:
            interval = found["success_interval"] if name == SUCCESS else None
            words.append(f"{name} {measures.show(name, found['metrics'][name], interval)}")
        logger.info("Step %s: %s", f"{step:,}", ", ".join(words))
        for name in sorted(self._wanted - found["metrics"].keys()):
            effect = " Such an evaluation ranks last." if name == self.objective.name else ""
            logger.warning("No episode of an evaluation had %s in its info.%s", name, effect, extra=ONCE)
        return found

    def fields(self, played: Measures, baselines: dict[str, Measures], prices: dict[str, float]) -> State:
        """Of the summary."""
        played, *others = (
            own._replace(metrics=list(map(self.admit, own.metrics))) for own in (played, *baselines.values())
        )
        found = played.summary() | standing(self._limits, played, prices)
        # Unlike NumPy's, this is exactly 0 for equal returns.
        found["return_std"] = statistics.pstdev(played.returns) if played.returns else None
        found["success_interval"] = played.interval(SUCCESS) if SUCCESS in found["metrics"] else None
        found["baselines"] = {
            name: against(self._limits, played, own) for name, own in zip(baselines, others, strict=True)
        }
        return found

    def gauges(self, training: dict[str, float]) -> list[str]:
        """For the live display: the objective and the main losses."""
        name = self.objective.name
        words = [f"evaluation {name} {measures.show(name, self.curve[-1])}"] if self.curve else []
        if name != RETURN and len(recent := Measures([], self._recent).present(name)) and name in self._names.seen:
            words.append(f"recent {name} {measures.show(name, recent.mean())}")
        losses = [key for key in training if key.endswith("_loss")] or [key for key in training if key == "loss"]
        return words + [f"{key.replace('_', ' ')} {training[key]:.3g}" for key in losses]

    def state_dict(self) -> State:
        return {"curve": self.curve, "names": list(self._names.seen), "recent": list(self._recent)}

    def load_state_dict(self, state: State) -> None:
        self.curve = list(state["curve"])
        self._names = Names(self._wanted, state["names"])
        self._recent.extend(state["recent"])

    def forget_scores(self) -> None:
        self.curve = []
        self._recent.clear()
