"""Short runs, agents built from configs, and comparisons of run directories."""

import csv
import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import rltrain
from rltrain.choosing import CHOOSERS
from rltrain.cli import main
from rltrain.config.check import check
from rltrain.config.compose import Composer
from rltrain.config.resolving import resolve
from rltrain.config.surveys import Surveys
from rltrain.jobs.agents import build_agent
from rltrain.jobs.build import build_trainer
from rltrain.spaces import Actions, Leaf, Spaces
from rltrain.sweeps.launching import Launcher
from rltrain.sweeps.process import Exit
from rltrain.types import Batch, Observation

ROOT = Path(__file__).parent.parent
OFFLINE = ("bc", "iql")
AGENTS = sorted({path.stem for path in (ROOT / "conf/agent").glob("*.yaml")} - {*CHOOSERS, *OFFLINE, "table"})
SIGNAL_AT = "trainer.callbacks=[{_target_:tests.tasks.SignalAt}]"
AVERAGED, HELD_NOISE = "agent.average_rate=0.1", "agent.noise_hold=7"
MUNCHAUSEN = "agent.munchausen=true"
CHOICES = Actions("Discrete", (), "int64", (2,), (0,))
REALS = Actions("Box", (1,), "float32", low=(-1.0,), high=(1.0,))


def compose(*words, config_dir=None):
    composer = Composer(config_dir)
    return check(resolve(composer.compose(composer.parse(words))))


def kind_of(agent):
    return compose(f"agent={agent}")["agent"]["_target_"].rpartition(".")[2]


def tiny(agent="dqn", env=None, steps=120):
    """The words of a run that takes a moment, in which the buffer wraps and everything periodic happens.

    It has the agent's general preset, as a run on a user's own env does.
    """
    if agent in CHOOSERS:
        words = [word for word in tiny("rainbow", env, steps) if not word.startswith(("agent=", "preset="))]
        return [f"agent={agent}", *words, "env.num_envs=2"]
    kind = kind_of(agent)
    env = env or ("Pendulum-v1" if kind in ("SAC", "DDPG") else "CartPole-v1")
    words = [
        f"agent={agent}",
        f"env={env}",
        f"preset={agent}/general",
        "device=cpu",
        "network.hidden=[8,8]",
        "network.memory_size=4",
    ]
    words += [
        f"trainer.total_steps={steps}",
        "trainer.eval_episodes=2",
        "trainer.eval_every=48",
        "trainer.log_every=24",
    ]
    words += ["trainer.snapshot_every=48", "env.max_episode_steps=15", "agent.batch_size=8", "trainer.actors=0"]
    if kind in ("PPO", "PQN", "MMD"):
        return [*words, "env.num_envs=2", "buffer.rollout_steps=14", "agent.epochs=2", "agent.sequence_length=4"]
    return [*words, "buffer.capacity=64", "trainer.warmup_steps=24", "trainer.update_every=4"]


def quirk(name, agent="dqn", steps=120, **kwargs):
    """`tiny` on one of `tests.quirks`."""
    return [
        *tiny(agent, f"tests.quirks:{name}", steps),
        *(f"env.kwargs.{key}={value}" for key, value in kwargs.items()),
    ]


def shop(agent="dqn", steps=120):
    return tiny(agent, "tests.shops:Shop", steps)


def make_agent(*words, actions=CHOICES, size=2, device="cpu"):
    spaces = Spaces((Leaf((), (size,), "float32"),), actions)
    return build_agent(compose("agent=dqn", "preset=none", *words), spaces, torch.device(device))


@contextmanager
def make_trainer(*words, device="cpu"):
    with build_trainer(compose(*words), torch.device(device), Surveys()) as trainer:
        trainer.collector.start()
        yield trainer


def set_linear(layer, weight, bias=0.0):
    with torch.no_grad():
        layer.weight.copy_(torch.tensor(weight))
        layer.bias.copy_(torch.tensor(bias))


def batch_of(obs, action, reward, discount, next_obs, weight=None, next_mask=None):
    def floats(values):
        return np.array(values, np.float32)

    mask = None if next_mask is None else np.array(next_mask, bool)
    observations = Observation((floats(obs),)), Observation((floats(next_obs),), mask)
    weight = floats(weight or [1] * len(reward))
    return Batch(observations[0], np.array(action)[:, None], floats(reward), floats(discount), observations[1], weight)


def interrupt(monkeypatch, step, *words):
    monkeypatch.setenv("SIGNAL_AT", str(step))
    with pytest.raises(rltrain.Interrupted):
        rltrain.train(*words)
    monkeypatch.delenv("SIGNAL_AT")


def jobs_in_this_process(monkeypatch):
    """For a quick sweep."""

    def run(self, jobs):
        return [Exit(main([*self._composer.flags(), *job.command])) for job in jobs]

    monkeypatch.setattr(Launcher, "run", run)


def command(*words, **options):
    return subprocess.run([sys.executable, "-m", "rltrain", *words], capture_output=True, text=True, **options)


def snapshots(run_dir):
    return sorted(Path(run_dir, "snapshots").glob("step-*"))


def tensors(run_dir):
    return load_file(snapshots(run_dir)[-1] / "agent.safetensors")


def same_tensors(first, second):
    a, b = tensors(first), tensors(second)
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def table(run_dir, name):
    with Path(run_dir, name).open() as file:
        return [{key: float(value) for key, value in row.items()} for row in csv.DictReader(file)]


def values(run_dir, name):
    """Each name's (step, value) in a CSV file that has a row for each value."""
    found = {}
    with Path(run_dir, name).open() as file:
        for row in csv.DictReader(file):
            found.setdefault(row["name"], []).append((int(row["step"]), float(row["value"])))
    return found


def events(run_dir):
    """Every (step, value) in the files, by tag, with none of the purging that TensorBoard's readers may do."""
    found = {}
    for path in sorted(Path(run_dir, "tensorboard").iterdir()):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                found.setdefault(value.tag, []).append((event.step, value.simple_value))
    return found


def assert_same_run(first, second):
    assert same_tensors(first, second)
    for name in ("episodes.csv", "best/agent.safetensors"):
        assert Path(first, name).read_bytes() == Path(second, name).read_bytes()
    for path in Path(first).glob("*_metrics.csv"):
        assert path.read_bytes() == Path(second, path.name).read_bytes()
    a, b = ([row | {"train_seconds": 0} for row in table(run, "evaluations.csv")] for run in (first, second))
    assert a == b
    assert a


def check_exact(monkeypatch, words, stops, callback=SIGNAL_AT):
    whole = rltrain.train(*words, callback)
    interrupt(monkeypatch, stops[0], *words, callback, "run_dir=cut")
    for step in stops[1:]:
        interrupt(monkeypatch, step, "resume=cut", "trust_code=true")
    rltrain.train(*words, callback, "run_dir=cut")
    assert_same_run(whole.run_dir, "cut")
    first, second = events(whole.run_dir), events("cut")
    settings = ("config", "custom_scalars__config")  # A resume that is given trust_code=true writes these again.
    assert {tag: first[tag] for tag in first if not tag.startswith(("time/", *settings))}.items() <= second.items()


def wait_for(condition, seconds=180):
    """Its first true value. Files may vanish while it looks."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError, rltrain.UsageError):
            if value := condition():
                return value
        time.sleep(0.05)
    raise TimeoutError


@contextmanager
def background(*words, prefix=()):
    """The command, in a process group of its own, as in a terminal."""
    line = [*prefix, sys.executable, "-m", "rltrain", *words]
    with subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, process_group=0
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def summary(run_dir):
    return json.loads(Path(run_dir, "summary.json").read_text())


def workers(pid):
    """The child processes, without the two that loky starts to track semaphores."""
    found = [child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]
    return [int(child) for child in found if "resource_tracker" not in Path(f"/proc/{child}/cmdline").read_text()]


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def config_of(run_dir):
    return yaml.safe_load(Path(run_dir, "config.yaml").read_text())


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
