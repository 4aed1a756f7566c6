"""What `rltrain.train` gives back."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rltrain.errors import UsageError, did_you_mean, needing_extra
from rltrain.measures import RETURN, SUCCESS, Objective
from rltrain.reports.curves import Curve, read_curves

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Result:
    run_dir: Path
    summary: dict[str, Any]  # The contents of summary.json.

    def __repr__(self) -> str:
        shown = ", ".join(f"{key}={self.summary.get(key)!r}" for key in ("status", "steps", "return_mean", "metrics"))
        return f"Result(run_dir={str(self.run_dir)!r}, {shown})"

    @cached_property
    def curves(self) -> dict[str, Curve]:
        """The `steps` and the `values` of each, by its tag in TensorBoard, such as `eval/return_mean`."""
        return read_curves(self.run_dir)

    def plot(self, *names: str) -> "Figure":
        """A panel for each metric's name or tag. By default, those are the return, the objective and success."""
        with needing_extra("report", "Result.plot"):
            from rltrain.reports import plots
        metrics = [tag.partition("/metrics/")[2] for tag in self.curves if "/metrics/" in tag]
        for name in names:
            if name not in (known := [RETURN, *metrics, *self.curves]):
                raise UsageError(f"This run has no curve {name}.{did_you_mean(str(name), known)} See result.curves.")
        usual = [name for name in (Objective.of_run(self.summary).name, SUCCESS) if name in metrics]
        return plots.draw_run(self.curves, self.summary, list(dict.fromkeys(names or [RETURN, *usual])))
