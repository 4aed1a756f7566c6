"""Steps per second beside the peers: one core, the same work, taking turns."""

import statistics
from pathlib import Path

from benchmarks import jobs, peer_envs
from benchmarks import workloads as shared
from benchmarks.workloads import WORKLOADS, Workload


def compare(names: list[str], repeats: int, device: str, scratch: Path) -> None:
    pythons = {peer: peer_envs.install(peer) for name in names for peer in WORKLOADS[name].peers}
    jobs.pin_to_one_core()
    print("| workload | rltrain | peers | against the fastest |\n" + "| --- " * 4 + "|")
    for name in names:
        work = WORKLOADS[name]
        rates: dict[str, list[float]] = {library: [] for library in ("rltrain", *work.peers)}
        for _ in range(repeats):
            words = [*settings(work), f"device={device}"]
            rates["rltrain"].append(jobs.steps_per_second(words, work.untimed_steps, work.timed_steps, scratch))
            for peer in work.peers:
                rates[peer] += peer_envs.figures(pythons[peer], "peers", peer, name, device)
        ours, *theirs = (statistics.median(values) for values in rates.values())
        peers = ", ".join(f"{peer} {rate:,.0f}" for peer, rate in zip(work.peers, theirs, strict=True))
        print(f"| {name} | {ours:,.0f} | {peers} | {ours / max(theirs):.1f}x |", flush=True)


def settings(work: Workload, compiled: bool = True) -> list[str]:
    words = [f"agent={work.agent}", f"env={work.env}", "preset=none", f"compile={str(compiled).lower()}"]
    words += [f"network.hidden={work.hidden}", f"agent.batch_size={work.batch_size}"]
    if work.agent.startswith("ppo"):
        words += [f"env.num_envs={shared.PPO_ENVS}", f"buffer.rollout_steps={shared.PPO_ROLLOUT}"]
        return [*words, f"agent.epochs={shared.PPO_EPOCHS}", f"network.memory_size={shared.LSTM_WIDTH}"]
    words += [f"buffer.capacity={shared.CAPACITY}", f"trainer.warmup_steps={shared.RANDOM_STEPS}"]
    words += [f"trainer.update_every={work.update_every}"]
    if work.agent != "sac":
        words += [
            "agent.epsilon=0.05",
            "agent.tau=1",
            f"agent.target_period={shared.TARGET_STEPS // work.update_every}",
        ]
    if work.agent == "rainbow":
        words += [f"agent.head={{atoms:{shared.ATOMS},v_min:-{shared.SUPPORT},v_max:{shared.SUPPORT}}}"]
        words += [f"agent.n_step={shared.N_STEP}"]
    return words
