"""Steps per second beside the peers: one core, the same work, taking turns."""

import statistics
import sys
from pathlib import Path

from benchmarks import jobs, page, peer_envs
from benchmarks import workloads as shared
from benchmarks.workloads import WORKLOADS, Workload

NAMES = {"sb3": "SB3", "sbx": "SBX", "tianshou": "Tianshou", "pfrl": "PFRL", "rltools": "RLtools", "rejax": "Rejax"}


def compare(names: list[str], repeats: int, device: str, scratch: Path) -> None:
    pythons = {peer: peer_envs.install(peer) for name in names for peer in WORKLOADS[name].peers}
    jobs.pin_to_one_core()

    def row(name: str) -> list[str]:
        work = WORKLOADS[name]
        rates: dict[str, list[float]] = {library: [] for library in ("rltrain", *work.peers)}
        for _ in range(repeats):
            words = [*settings(work), f"device={device}"]
            rates["rltrain"].append(jobs.steps_per_second(words, work.untimed_steps, work.timed_steps, scratch))
            for peer in work.peers:
                rates[peer].append(_peer_rate(pythons[peer], peer, name, device))
        ours, *theirs = (statistics.median(values) for values in rates.values())
        peers = ", ".join(f"{NAMES[peer]} {rate:,.0f}" for peer, rate in zip(work.peers, theirs, strict=True))
        return [f"`{name}`", f"{ours:,.0f}", peers, f"{ours / max(theirs):.1f}x"]

    header = ["workload", "rltrain", "peers", "speed-up over the fastest peer"]
    page.table("speed", header, map(row, names), whole=names == list(WORKLOADS) and device == "cpu" and repeats >= 3)


def _peer_rate(python: Path, peer: str, name: str, device: str) -> float:
    if peer not in peer_envs.WITHOUT_TORCH:
        return peer_envs.figures(python, "peers", peer, name, device)[0]
    rate, score = peer_envs.figures(python, f"peer_{peer}", name)
    if (least := WORKLOADS[name].least_score) is not None and score < least:
        sys.exit(f"{NAMES[peer]} did not learn {name}: it scored {score:.0f}, which is under {least}.")
    return rate


def settings(work: Workload, compiled: bool = True) -> list[str]:
    words = [f"agent={work.agent}", f"env={work.env}", "preset=none", f"compile={str(compiled).lower()}"]
    words += [f"network.hidden={work.hidden}", f"agent.batch_size={work.batch_size}"]
    if work.agent.startswith("ppo"):
        words += [f"env.num_envs={work.envs}", f"buffer.rollout_steps={work.rollout_steps}"]
        words += ["env.vector=true"] * work.vector
        return [*words, f"agent.epochs={work.epochs}", f"network.memory_size={shared.LSTM_WIDTH}"]
    words += [f"buffer.capacity={shared.CAPACITY}", f"trainer.warmup_steps={shared.RANDOM_STEPS}"]
    words += [f"trainer.update_every={work.update_every}"]
    if work.agent != "sac":
        words += [
            "agent.epsilon=0.05",
            "agent.tau=1",
            f"agent.target_period={shared.TARGET_STEPS // work.update_every}",
        ]
    if work.env.startswith("ALE/"):
        words += [f"agent.lr={shared.PIXELS_LR}"]
    if work.agent == "rainbow":
        words += [f"agent.head={{atoms:{shared.ATOMS},v_min:-{shared.SUPPORT},v_max:{shared.SUPPORT}}}"]
        words += [f"agent.n_step={shared.N_STEP}"]
    return words
