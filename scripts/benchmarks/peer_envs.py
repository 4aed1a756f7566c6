"""The peers' own environments, under .peers/."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PEERS = {
    "sb3": [
        "stable-baselines3==2.9.2",
        "sb3-contrib==2.9.2",
        "ale-py==0.12.1",
        "opencv-python-headless",
        "gymnasium[mujoco]",
        "scipy",
        "matplotlib",  # or-gymnasium imports it.
        "or-gymnasium",
        "icu-sepsis",
    ],
    "benchmarl": ["benchmarl==1.5.2", "torchrl==0.11.1", "pettingzoo==1.28.0", "mpe2==1.2.0"],
    "ortools": ["ortools"],
    "sbx": ["sbx-rl==0.28.0", "jax==0.10.2"],
    "tianshou": ["tianshou==2.1.0"],
    "pfrl": ["pfrl==0.4.0", "gym==0.26.2", "packaging"],
    "rltools": ["rltools==2.2.1", "mkl", "mkl-include", "gymnasium==1.4.0"],
    "rejax": ["rejax==0.1.3", "gymnax==1.1.0", "jax==0.10.2"],
}
# Rejax needs this gymnax, which works with a newer JAX than it asks for.
REPLACEMENTS = {"rejax": ["gymnax==0.0.9"]}
WITHOUT_TORCH = ("rltools", "rejax", "ortools")  # These run on the CPU only.


def install(peer: str) -> Path:
    """Each in an environment of its own, with the torch and Gymnasium that rltrain uses."""
    folder, pins = ROOT / ".peers" / peer, (ROOT / "constraints.txt").read_text().split()
    common = ["gymnasium[box2d]", *(pin for pin in pins if pin.startswith(("torch==", "gymnasium==")))]
    packages = PEERS[peer] + common * (peer not in WITHOUT_TORCH)
    record = folder / "installed"
    if not record.exists() or record.read_text() != " ".join(packages):
        print(f"Installing {peer} into {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *packages], check=True)
        if peer in REPLACEMENTS:
            subprocess.run([folder / "bin/pip", "install", "--quiet", "--no-deps", *REPLACEMENTS[peer]], check=True)
        record.write_text(" ".join(packages))
    return folder / "bin/python"


def figures(python: Path, module: str, *words: str) -> list[float]:
    """The numbers on the last line that one of the benchmarks' modules prints."""
    done = subprocess.run([python, "-m", f"benchmarks.{module}", *words], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return [float(word) for word in done.stdout.splitlines()[-1].split()]
