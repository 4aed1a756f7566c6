"""What larger sets cost, and a game's speed beside BenchMARL."""

import os
from pathlib import Path
from unittest import mock

import rltrain
from benchmarks import jobs, page, peer_envs

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
SIZES = {
    "a tour": ("Tour", "20 cities", [], "200 cities", ["env.kwargs.cities=200"]),
    "a job shop": (
        "JobShop",
        "36 nodes, 270 edges",
        [],
        "360 nodes, 9,540 edges",
        ["env.kwargs={jobs:18,machines:20}"],
    ),
}
ROLLOUT = 2048
SPREAD_STEPS = 200_000


def sets(scratch: Path) -> None:
    """The second rollout is timed, with its update."""

    def row(name: str, env: str, size: str, words: list[str]) -> list[str]:
        words = [f"env=things:{env}", *words, "compile=true", "device=cpu", "trainer.threads=1"]
        (first, last), _ = jobs.marks(words, [ROLLOUT + 1, 2 * ROLLOUT + 1], scratch)
        milliseconds = 1000 * (last["seconds"] - first["seconds"]) / (last["steps"] - first["steps"])
        return [name, size, f"{milliseconds:.2f}", f"{last['bytes'] / 1e6:.0f}"]

    with mock.patch.dict(os.environ, PYTHONPATH=f"{os.environ['PYTHONPATH']}{os.pathsep}{EXAMPLES}"):
        rows = (row(name, env, *own[at : at + 2]) for name, (env, *own) in SIZES.items() for at in (0, 2))
        page.table("sets", ["problem", "size", "ms for each step", "resident MB"], rows)


def game(scratch: Path) -> None:
    """BenchMARL trains for as long as rltrain has."""
    python = peer_envs.install("benchmarl")
    words = "env=mpe2:simple_spread_v4", f"trainer.total_steps={SPREAD_STEPS}", "device=cpu", "trainer.threads=1"
    jobs.run(*words, "seed=91", f"run_dir={scratch / 'ours'}")
    summary = jobs.summary(scratch / "ours")
    score = rltrain.evaluate(scratch / "ours", episodes=200, trust_code=True)["return_mean"]
    found = {"rltrain": [summary["steps"], seconds := summary["train_seconds"], score]}
    for settings, name in {"same": "at the same work", "own": "with its defaults"}.items():
        found[f"BenchMARL's MAPPO, {name}"] = peer_envs.figures(python, "peer_benchmarl", settings, str(seconds), "91")
    rows = ([name, f"{steps / time:,.0f}", f"{time:.0f}", f"{own:.1f}"] for name, (steps, time, own) in found.items())
    page.table("game", ["simple_spread_v4", "steps a second", "seconds", "each agent's return"], rows)
