"""BenchMARL's MAPPO on simple_spread for some seconds. It prints its steps, its seconds and each agent's return.

With `same`, it does the work of rltrain's preset. With `own`, it has BenchMARL's defaults.
"""

import dataclasses
import sys
import tempfile
import time

import torch
from benchmarl.algorithms import MappoConfig
from benchmarl.environments.pettingzoo.common import PettingZooClass
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models import MlpConfig
from mpe2 import simple_spread_v4
from torchrl.envs import PettingZooWrapper
from torchrl.envs.utils import ExplorationType, set_exploration_type

EPISODES = 200
# rltrain counts a row for each of the three agents, and BenchMARL one for all of them.
SAME_WORK = {
    "on_policy_n_envs_per_worker": 32,
    "on_policy_collected_frames_per_batch": 32 * 43,
    "on_policy_minibatch_size": 172,
    "on_policy_n_minibatch_iters": 6,
    "lr": 2e-3,
    "gamma": 0.96,
    "clip_grad_val": 0.5,
}


class Spread(PettingZooClass):
    """BenchMARL's own task looks for the env where PettingZoo used to have it."""

    def get_env_fun(self, num_envs, continuous_actions, seed, device):
        return lambda: PettingZooWrapper(simple_spread_v4.parallel_env(), categorical_actions=True, seed=seed)

    def supports_continuous_actions(self):
        return False

    def has_state(self):
        return False


class Timer(Callback):
    def __init__(self, seconds):
        super().__init__()
        self.allowed, self.start, self.seconds = seconds, time.perf_counter(), 0.0

    def on_setup(self):
        self.start = time.perf_counter()

    def on_train_end(self, training_td, group):
        self.seconds = time.perf_counter() - self.start
        if self.seconds > self.allowed:
            raise TimeoutError


def main(settings, seconds, seed):
    torch.set_num_threads(1)
    quiet = {"evaluation": False, "render": False, "loggers": [], "create_json": False, "checkpoint_interval": 0}
    config = dataclasses.replace(ExperimentConfig.get_from_yaml(), **quiet, save_folder=tempfile.mkdtemp())
    model, algorithm = MlpConfig.get_from_yaml(), MappoConfig.get_from_yaml()
    if settings == "same":
        config = dataclasses.replace(config, **SAME_WORK, evaluation_interval=10 * 32 * 43)
        model = dataclasses.replace(model, num_cells=[128, 128], activation_class=torch.nn.ReLU)
        algorithm = dataclasses.replace(algorithm, entropy_coef=0.01)
    task, timer = Spread("SIMPLE_SPREAD", {"task": "simple_spread_v4", "max_cycles": 25}), Timer(float(seconds))
    experiment = Experiment(task, algorithm, model, int(seed), config, critic_model_config=model, callbacks=[timer])
    try:
        experiment._collection_loop()
    except TimeoutError:
        env = task.get_env_fun(1, False, 10_000, "cpu")()
        with torch.no_grad(), set_exploration_type(ExplorationType.DETERMINISTIC):
            rewards = [env.rollout(25, experiment.policy)["next", "agent", "reward"] for _ in range(EPISODES)]
        print(experiment.total_frames, timer.seconds, float(torch.stack(rewards).sum(1).mean()))


if __name__ == "__main__":
    main(*sys.argv[1:])
