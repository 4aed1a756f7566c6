"""Where each workload's time goes, and how fast it would be with nothing but env steps and matrix products."""

import json
import tempfile
import timeit
from itertools import pairwise
from pathlib import Path

from benchmarks import jobs, page, speed
from benchmarks.workloads import WORKLOADS, Workload

ACTIVITIES = ("env", "acting", "sampling", "updating", "other")


def profile(names: list[str], scratch: Path) -> None:
    jobs.pin_to_one_core()
    peak = peak_flops()
    print(f"Large matrix products run at {peak / 1e9:.0f} GFLOP/s on this core.")

    def row(name: str) -> list[str]:
        work = WORKLOADS[name]
        words, plain = ([*speed.settings(work, x), "device=cpu", "trainer.log_every=200"] for x in (True, False))
        rate, run_dir = jobs.timed_run(words, work.untimed_steps, work.timed_steps, scratch)
        shares = logged_shares(run_dir, work)
        eager = jobs.steps_per_second(plain, work.untimed_steps, work.counted_steps, scratch)
        bound = 1 / (shares["env"] / rate + flops_per_step(work, scratch) / peak)
        cells = [f"{shares[activity]:.0%}" for activity in ACTIVITIES]
        return [f"`{name}`", *cells, f"{rate / eager:.1f}x", f"{rate / bound:.0%}"]

    header = ["workload", *ACTIVITIES, "against eager", "share of the bound"]
    page.table("profile", header, map(row, names), whole=names == list(WORKLOADS))


def logged_shares(run_dir: Path, work: Workload) -> dict[str, float]:
    """What the run wrote to TensorBoard for its timed steps, each interval weighted by its seconds."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(run_dir / "tensorboard"), {"scalars": 0}).Reload()
    rates = events.Scalars("time/steps_per_second")
    seconds = {
        now.step: (now.step - before.step) / now.value
        for before, now in pairwise(rates)
        if before.step >= work.untimed_steps
    }
    return {
        activity: sum(x.value * seconds.get(x.step, 0) for x in events.Scalars(f"time/share_{activity}"))
        / sum(seconds.values())
        for activity in ACTIVITIES
    }


def flops_per_step(work: Workload, scratch: Path) -> float:
    """In matrix products and convolutions, forward and backward, counted in an eager run."""
    first, last = work.untimed_steps + 1, work.untimed_steps + work.counted_steps + 1
    run_dir = Path(tempfile.mkdtemp(dir=scratch))
    counter = f"trainer.callbacks=[{{_target_:benchmarks.probes.FlopCounter,first:{first},last:{last}}}]"
    words = [*speed.settings(work, compiled=False), "device=cpu", "trainer.eval_episodes=0", counter]
    jobs.run(*words, f"trainer.total_steps={last}", f"run_dir={run_dir}")
    return json.loads((run_dir / "flops.json").read_text())


def peak_flops(size: int = 256) -> float:
    """Of rltrain's matrix product or torch's, whichever is faster on this CPU."""
    import torch

    from rltrain.kernels import Kernel, start_backend

    torch.set_num_threads(1)
    module = torch.nn.Linear(size, size, bias=False).requires_grad_(False)
    kernel = Kernel(module, lambda rows: (module(rows @ module.weight),))
    rows = torch.randn(size, size)
    kernel(rows.numpy())
    start_backend([kernel], "compiled")
    runs = (kernel.runner, lambda: module(rows @ module.weight))
    return 4 * size**3 / min(min(timeit.repeat(run, number=1, repeat=200)) for run in runs)
