"""What compiling costs at start-up, and whether it pays on every preset."""

import statistics
import subprocess
import time
from pathlib import Path

import yaml

from benchmarks import jobs

PRESETS = Path(__file__).parents[2] / "conf/preset"
GAMES = {"atari": "ALE/Pong-v5", "minatar": "MinAtar/Breakout-v1"}
WARMUP = 1000


def startup(scratch: Path) -> None:
    with jobs.cold_cache(scratch):
        seconds, backends = zip(*(jobs.until_training(jobs.MAIN_JOB, scratch) for _ in range(4)), strict=True)
    print(f"{backends[0]}: cold cache {seconds[0]:.1f} s, warm cache {statistics.median(seconds[1:]):.1f} s")


def auto(scratch: Path) -> None:
    """Each preset with a cold cache against `compile=false`. Evaluations, which cost both the same, are left out."""
    for game in GAMES.values():  # So that a missing package is named before the long work.
        jobs.run("check", "agent=dqn", f"env={game}")
    print("| preset | start-up, auto | start-up, false | whole run, auto against false |\n" + "| --- " * 4 + "|")
    for path in sorted(PRESETS.glob("*/*.yaml")):
        if path.stem == "general" or path.parent.name in ("auto", "frugal"):  # These belong to no env.
            continue
        words = [f"agent={path.parent.name}", f"env={GAMES.get(path.stem, path.stem)}", "device=cpu"]
        with jobs.cold_cache(scratch):
            (cold, whole), (plain, eager) = (_seconds([*words, f"compile={x}"], scratch) for x in ("auto", "false"))
        print(f"| {path.parent.name}/{path.stem} | {cold:.0f} s | {plain:.0f} s | {whole / eager:.2f} |", flush=True)


def _seconds(words: list[str], scratch: Path) -> tuple[float, float]:
    """To the first step, and to the last: measured over the first updates, and projected at their rate from there."""
    config = yaml.safe_load(subprocess.check_output([*jobs.COMMAND, *words, "--cfg", "job"]))
    budget, rollout = config["trainer"]["total_steps"], config["buffer"].get("rollout_steps")
    stretch = max(rollout * config["env"]["num_envs"], 2048) if rollout else 512
    settled = stretch if rollout else WARMUP + 200
    words = [*words, f"trainer.schedule_steps={budget}", *([] if rollout else [f"trainer.warmup_steps={WARMUP}"])]
    start = time.perf_counter()  # The job reads the same clock.
    first, before, last = jobs.marks(words, [1, settled + 1, settled + stretch + 1], scratch)[0]
    each = (last["seconds"] - before["seconds"]) / (last["steps"] - before["steps"])
    return first["seconds"] - start, last["seconds"] - start + each * (budget - last["steps"])
