"""Run in RLtools's environment, as `python -m benchmarks.peer_rltools WORKLOAD`.

Its last line has the steps per second, and the mean return of the policy that those steps trained.
"""

import sys
import time

import gymnasium as gym
import numpy as np
import rltools

from benchmarks import workloads as shared

EPISODES = 10

if __name__ == "__main__":
    work = shared.WORKLOADS[sys.argv[1]]

    def make() -> gym.Env:
        env = gym.wrappers.RescaleAction(gym.make(work.env), -1, 1)  # It knows no other bounds.
        env.reset(seed=0)
        return env

    # Its defaults are two hidden layers, and an update of the actor, both critics and their targets at every step.
    settings = {"STEP_LIMIT": shared.CAPACITY, "N_WARMUP_STEPS": shared.RANDOM_STEPS}
    for part in ("ACTOR", "CRITIC"):
        settings |= {f"{part}_HIDDEN_DIM": work.hidden[0], f"{part}_BATCH_SIZE": work.batch_size}
    name = sys.argv[1].replace("-", "_")
    trainer = rltools.SAC(make, enable_evaluation=False, interface_name=name, **settings).State(0)
    for step in range(work.untimed_steps + work.timed_steps):
        if step == work.untimed_steps:
            start = time.perf_counter()
        trainer.step()
    rate = work.timed_steps / (time.perf_counter() - start)

    env, total = make(), 0.0
    for seed in range(EPISODES):
        (observation, _), ends = env.reset(seed=seed), [False]
        while not any(ends):
            observation, reward, *ends, _ = env.step(np.float32(trainer.action(observation)))
            total += float(reward)
    print(rate, total / EPISODES)
