"""Steps per second beside the peers: one core, the same work, taking turns."""

import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks import jobs
from benchmarks import workloads as shared
from benchmarks.workloads import WORKLOADS, Workload

ROOT = Path(__file__).parents[2]
PEERS = {
    "sb3": ["stable-baselines3==2.9.2", "sb3-contrib", "ale-py", "opencv-python-headless"],
    "sbx": ["sbx-rl==0.28.0"],
    "tianshou": ["tianshou==2.1.0"],
    "pfrl": ["pfrl==0.4.0", "gym==0.26.2", "packaging"],
}


def compare(names: list[str], repeats: int, device: str, scratch: Path) -> None:
    pythons = {peer: install(peer) for peer in PEERS if any(peer in WORKLOADS[name].peers for name in names)}
    jobs.pin_to_one_core()
    print("| workload | rltrain | peers | against the fastest |\n" + "| --- " * 4 + "|")
    for name in names:
        work = WORKLOADS[name]
        rates: dict[str, list[float]] = {library: [] for library in ("rltrain", *work.peers)}
        for _ in range(repeats):
            words = [*settings(work), f"device={device}"]
            rates["rltrain"].append(jobs.steps_per_second(words, work.untimed_steps, work.timed_steps, scratch))
            for peer in work.peers:
                command = [pythons[peer], "-m", "benchmarks.peers", peer, name, device]
                done = subprocess.run(command, capture_output=True, text=True)
                if done.returncode:
                    sys.exit(done.stderr)
                rates[peer].append(float(done.stdout.split()[-1]))
        ours, *theirs = (statistics.median(values) for values in rates.values())
        peers = ", ".join(f"{peer} {rate:,.0f}" for peer, rate in zip(work.peers, theirs, strict=True))
        print(f"| {name} | {ours:,.0f} | {peers} | {ours / max(theirs):.1f}x |", flush=True)


def settings(work: Workload) -> list[str]:
    words = [f"agent={work.agent}", f"env={work.env}", "preset=none", "compile=true"]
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


def install(peer: str) -> Path:
    """Each in an environment of its own, with the torch and Gymnasium that rltrain uses."""
    folder, pins = ROOT / ".peers" / peer, (ROOT / "constraints.txt").read_text().split()
    packages = [*PEERS[peer], "gymnasium[box2d]", *(pin for pin in pins if pin.startswith(("torch==", "gymnasium==")))]
    record = folder / "installed"
    if not record.exists() or record.read_text() != " ".join(packages):
        print(f"Installing {peer} into {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *packages], check=True)
        record.write_text(" ".join(packages))
    return folder / "bin/python"
