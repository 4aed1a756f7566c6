"""Run in Stable-Baselines3's environment, as `python -m benchmarks.peer_her bits|fetch SEED`.

Trains with hindsight until an evaluation reaches the target, or the budget ends. Its last line has the steps, the
training seconds and the last success rate.
"""

import sys
import time

import gymnasium as gym
import torch
from bits import Bits
from sb3_contrib import TQC
from stable_baselines3 import DQN, HerReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

EVAL_EVERY, EPISODES = 2500, 50
# The network, batch and discount of Andrychowicz et al. (2017), and an update every 2 steps as in rltrain.
BITS = {"learning_rate": 1e-3, "batch_size": 128, "gamma": 0.98, "train_freq": 2, "target_update_interval": 500}
BITS |= {"exploration_initial_eps": 0.2, "exploration_final_eps": 0.2, "policy_kwargs": {"net_arch": [256]}}
ZOO_FETCH = {"learning_rate": 1e-3, "batch_size": 256, "gamma": 0.95, "learning_starts": 1000}
ZOO_FETCH |= {"policy_kwargs": {"net_arch": [64, 64], "n_critics": 1}}
TASKS = {
    "bits": (lambda: Bits(20), DQN, BITS, 50_000, 0.95),
    "fetch": (lambda: gym.make("gymnasium_robotics:FetchReach-v4"), TQC, ZOO_FETCH, 20_000, 0.98),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    make, algorithm, settings, budget, target = TASKS[sys.argv[1]]
    envs, env = VecNormalize(DummyVecEnv([make]), norm_obs=algorithm is TQC, norm_reward=False), make()
    model = algorithm(
        "MultiInputPolicy", envs, replay_buffer_class=HerReplayBuffer, seed=int(sys.argv[2]), device="cpu", **settings
    )
    seconds, successes = 0.0, 0
    while model.num_timesteps < budget and successes < target * EPISODES:
        start = time.perf_counter()
        model.learn(EVAL_EVERY, reset_num_timesteps=False)
        seconds, successes = seconds + time.perf_counter() - start, 0
        for episode in range(EPISODES):
            (observation, info), ends = env.reset(seed=10_000 + episode), [False]
            while not any(ends):
                action = model.predict(envs.normalize_obs(observation), deterministic=True)[0]
                observation, _, *ends, info = env.step(action)
            successes += int(info["is_success"])
    print(model.num_timesteps, seconds, successes / EPISODES)
