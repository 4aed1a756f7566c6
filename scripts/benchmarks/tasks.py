"""The rows of `task_scores.py`: each is one rltrain command, and what it should score."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import datasets


class Row(NamedTuple):
    task: str
    method: str
    words: str
    target: float | Callable[[Path], float] | None = None  # A function gets the directory of the results.
    stays_under: bool = False  # A control, which must not reach the target.
    metric: str | None = None  # In place of the return.
    data: Callable[[Path], Path] | None = None
    races: bool = False  # Also report when an evaluation first reached the target.
    peer: str | None = None  # Stable-Baselines3 runs it, by this name in peer_her.py.
    seeds: int = 3
    episodes: int = 100
    killed_at: int | None = None  # The first seed's run is killed after a snapshot of this step, and resumed.


class Table(NamedTuple):
    heading: str  # Of its first column, by which it is found on the page.
    rows: list[Row]
    average: str = "median"


def steps(count: int) -> str:
    return f"trainer.total_steps={count}"


RACE = "trainer.eval_every=2500 trainer.eval_episodes=50"
BITS = f"env=bits:Bits env.kwargs.size=20 {steps(50_000)} {RACE}"
FETCH = f"env=gymnasium_robotics:FetchReach-v4 {steps(20_000)} {RACE}"
MAZE = f"env=gymnasium_robotics:PointMaze_UMaze-v3 {steps(50_000)}"
STOCK = f"env=inventory:Inventory {steps(20_000)}"
LANDING = "env=LunarLander-v3 trainer.eval_every=2500 trainer.stop_at_return=200"
BLIND = "agent=sac env=Pendulum-v1 env.wrappers=[{_target_:rltrain.envs.KeepFeatures,indices:[0,1]}]"
PENDULUM = f"env=Pendulum-v1 {steps(20_000)}"
PONG = f"env=PongNoFrameskip-v4 env.atari.screen_size=64 agent.gamma=0.99 {steps(600_000)}"
PONG += " trainer.eval_every=50000 trainer.eval_episodes=3"
CARTPOLE = f"env=CartPole-v1 {steps(50_000)}"
MUNCHAUSEN = "agent=dqn preset=dqn/general agent.munchausen=true"
SUCCESS = "is_success"

TABLES = {
    "goals": Table(
        "task with goals",
        [
            Row("20 bits", "auto", BITS, 0.95, metric=SUCCESS, races=True),
            Row("20 bits", "SB3's DQN with HER", BITS, 0.95, races=True, peer="bits", seeds=1),
            Row("20 bits", "auto, buffer=uniform", f"{BITS} buffer=uniform", 0.05, stays_under=True, metric=SUCCESS),
            Row("FetchReach-v4", "auto", FETCH, 0.98, metric=SUCCESS, races=True),
            Row("FetchReach-v4", "SB3's TQC with HER", FETCH, 0.98, races=True, peer="fetch", seeds=1),
            Row("PointMaze_UMaze-v3", "auto", MAZE, 0.9, metric="success"),
        ],
    ),
    "data": Table(
        "task with data",
        [
            Row("inventory", "auto, with data", STOCK, datasets.near_the_rule, data=datasets.rule),
            Row("inventory", "auto, without data", STOCK),
            Row("LunarLander-v3", "bc", "agent=bc env=LunarLander-v3", datasets.near_landings, data=datasets.landings),
            Row("HalfCheetah-v5", "iql", "agent=iql env=HalfCheetah-v5", datasets.near_fair, data=datasets.mixed),
            Row("HalfCheetah-v5", "bc", "agent=bc env=HalfCheetah-v5", data=datasets.mixed),
        ],
    ),
    "frugal": Table(
        "task with dear steps",
        [
            Row("Hopper-v5", "frugal", "agent=frugal env=Hopper-v5", 2800),
            Row("HalfCheetah-v5", "frugal", "agent=frugal env=HalfCheetah-v5", 8600),
            Row("Walker2d-v5", "frugal", "agent=frugal env=Walker2d-v5", 3600),
            Row("LunarLander-v3", "frugal", f"agent=frugal {LANDING}", 200, races=True),
            Row("LunarLander-v3", "auto", LANDING, 200, races=True),
        ],
        "mean",
    ),
    "images": Table(
        "task with images",
        [
            Row("PongNoFrameskip-v4", "auto", PONG, 15, seeds=2, episodes=20, killed_at=100_000),
            Row("MinAtar/Breakout-v1", "pqn", "agent=pqn env=MinAtar/Breakout-v1", 25),
        ],
        "mean",
    ),
    "agents": Table(
        "small task",
        [
            Row("Pendulum-v1", "tqc", f"agent=tqc {PENDULUM}", -165),
            Row("Pendulum-v1", "crossq", f"agent=crossq {PENDULUM}", -165),
            Row("Pendulum-v1", "sac, network=residual", f"agent=sac network=residual {PENDULUM}", -165),
            Row("CartPole-v1", "iqn", f"agent=iqn {CARTPOLE}", 490),
            Row("CartPole-v1", "dqn, munchausen", f"{CARTPOLE} {MUNCHAUSEN}", 490),
            Row("CartPole-v1", "dqn, munchausen, n_step=3", f"{CARTPOLE} {MUNCHAUSEN} agent.n_step=3", 490),
            Row("CartPole-v1", "pqn", "agent=pqn env=CartPole-v1", 490),
            Row("Pendulum without velocity", "sac, network.memory=gru", f"{BLIND} network.memory=gru", -250),
            Row("Pendulum without velocity", "sac", BLIND, -600, stays_under=True),
        ],
        "mean",
    ),
}
