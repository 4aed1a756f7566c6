"""The workloads that rltrain and its peers all run."""

from typing import NamedTuple

CAPACITY, RANDOM_STEPS, TARGET_STEPS = 100_000, 1000, 500
ATOMS, SUPPORT, N_STEP = 51, 300, 3
LSTM_WIDTH = 64
PIXELS_LR = 1e-4  # SB3's default. At 1e-3 most of the CNN's units die, which would flatter a product that skips zeros.
# SB3 asks for rgb_array by default, and LunarLander then simulates exhaust particles, which can slow it 18 times.
UNRENDERED = {"render_mode": None}


class Workload(NamedTuple):
    agent: str
    env: str
    hidden: list[int]
    batch_size: int
    update_every: int
    untimed_steps: int  # Past warm-up and the first updates, so that no library's compiling is timed.
    timed_steps: int
    peers: tuple[str, ...] = ("sb3", "sbx")
    least_score: float | None = None  # RLtools and Rejax must reach it, which shows that they do the work.
    envs: int = 8  # This and the next three are for PPO.
    rollout_steps: int = 256
    epochs: int = 10
    vector: bool = False

    @property
    def counted_steps(self) -> int:
        """A short stretch that holds a whole number of updates, for eager runs."""
        return self.envs * self.rollout_steps if self.agent.startswith("ppo") else 200


WORKLOADS = {
    "rainbow": Workload("rainbow", "LunarLander-v3", [128, 128], 64, 2, 1200, 3000, ("tianshou", "pfrl")),
    "dqn-small": Workload("dqn", "CartPole-v1", [64, 64], 64, 1, 1200, 5000),
    "dqn-wide": Workload("dqn", "LunarLander-v3", [256, 256], 128, 1, 1200, 3000),
    "sac-small": Workload("sac", "Pendulum-v1", [64, 64], 64, 1, 1200, 8000, ("sb3", "sbx", "rltools"), -400),
    "sac-wide": Workload("sac", "Pendulum-v1", [256, 256], 256, 1, 1200, 800, ("sb3", "sbx", "rltools")),
    "ppo": Workload("ppo", "CartPole-v1", [64, 64], 64, 1, 4096, 16384),
    "vector": Workload("ppo", "CartPole-v1", [64, 64], 1024, 1, 2**14, 2**20, ("rejax",), 400, 256, 32, 4, True),
    "pixels": Workload("dqn", "ALE/Pong-v5", [512], 32, 4, 1200, 800, ("sb3",)),
    "recurrent": Workload("ppo_lstm", "CartPole-v1", [64], 256, 1, 2048, 4096, ("sb3",)),
}
