"""Run in a peer's own environment, as `python -m benchmarks.peers PEER WORKLOAD DEVICE`. Prints steps per second."""

import importlib
import sys
import time
from collections.abc import Callable

import gymnasium as gym
import torch
from torch import nn

from benchmarks import workloads as shared
from benchmarks.workloads import WORKLOADS, Workload

Advance = Callable[[int], object]


def baselines(package: str, work: Workload, device: str) -> Advance:
    """Stable-Baselines3, sb3-contrib and SBX have the same interface."""
    from stable_baselines3.common.env_util import make_vec_env

    settings = {"batch_size": work.batch_size, "policy_kwargs": {"net_arch": work.hidden}, "seed": 0, "device": device}
    name, policy, on_policy = work.agent.upper(), "MlpPolicy", work.agent.startswith("ppo")
    if on_policy:
        settings |= {"n_steps": work.rollout_steps, "n_epochs": work.epochs}
    else:
        settings |= {"buffer_size": shared.CAPACITY, "learning_starts": shared.RANDOM_STEPS}
        settings |= {"train_freq": work.update_every, "gradient_steps": 1}
    if work.agent == "dqn":
        settings["exploration_initial_eps"] = 0.05
    if work.agent == "ppo_lstm":  # It has the hidden layers after the LSTM, where rltrain has them before.
        package, name, policy = "sb3_contrib", "RecurrentPPO", "MlpLstmPolicy"
        settings["policy_kwargs"]["lstm_hidden_size"] = shared.LSTM_WIDTH
    if work.env.startswith("ALE/"):  # Its Nature CNN includes the hidden layer.
        env, policy = atari(work.env), "CnnPolicy"
        settings["policy_kwargs"] = {"net_arch": [], "features_extractor_kwargs": {"features_dim": work.hidden[0]}}
    else:
        env = make_vec_env(work.env, work.envs if on_policy else 1, env_kwargs=shared.UNRENDERED)
    model = getattr(importlib.import_module(package), name)(policy, env, **settings)
    return lambda steps: model.learn(steps, reset_num_timesteps=False)


def atari(name: str) -> object:
    import ale_py
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    gym.register_envs(ale_py)
    return VecFrameStack(make_atari_env(name, env_kwargs={"frameskip": 1}), 4)  # Its wrapper skips the frames.


def pfrl_rainbow(work: Workload, device: str) -> Advance:
    import pfrl

    env = gym.make(work.env)
    choices, (first, second) = int(env.action_space.n), work.hidden

    class Distributions(nn.Module):
        def forward(self, outputs: torch.Tensor) -> object:
            value, advantages = outputs.unflatten(1, (-1, shared.ATOMS)).split([1, choices], 1)
            probabilities = (value + advantages - advantages.mean(1, keepdim=True)).softmax(2)
            return pfrl.action_value.DistributionalDiscreteActionValue(probabilities, support)

    support = torch.linspace(-shared.SUPPORT, shared.SUPPORT, shared.ATOMS, device=device)
    top = nn.Sequential(nn.Linear(first, second), nn.ReLU(), nn.Linear(second, (1 + choices) * shared.ATOMS))
    pfrl.nn.to_factorized_noisy(top, sigma_scale=0.5)
    network = nn.Sequential(nn.Linear(env.observation_space.shape[0], first), nn.ReLU(), top, Distributions())
    agent = pfrl.agents.CategoricalDoubleDQN(
        network,
        torch.optim.Adam(network.parameters()),
        pfrl.replay_buffers.PrioritizedReplayBuffer(shared.CAPACITY, alpha=0.5, num_steps=shared.N_STEP),
        gamma=0.99,
        explorer=pfrl.explorers.Greedy(),
        gpu=-1 if device == "cpu" else 0,
        replay_start_size=shared.RANDOM_STEPS,
        minibatch_size=work.batch_size,
        update_interval=work.update_every,
        target_update_interval=shared.TARGET_STEPS,
        max_grad_norm=10,
    )
    observation, _ = env.reset(seed=0)

    def advance(steps: int) -> None:
        nonlocal observation
        for _ in range(steps):
            observation, reward, *ends, _ = env.step(int(agent.act(observation)))
            agent.observe(observation, reward, *ends)
            if any(ends):
                observation, _ = env.reset()

    return advance


def tianshou_rainbow(work: Workload, device: str) -> Advance:
    from tianshou import algorithm, data
    from tianshou.algorithm.modelfree.c51 import C51Policy
    from tianshou.algorithm.optim import AdamOptimizerFactory
    from tianshou.env import DummyVectorEnv
    from tianshou.utils.net import common, discrete
    from tianshou.utils.torch_utils import policy_within_training_step

    env, steps_per_call = gym.make(work.env), 10
    network = common.Net(
        state_shape=env.observation_space.shape,
        action_shape=int(env.action_space.n),
        hidden_sizes=work.hidden,
        num_atoms=shared.ATOMS,
        softmax=True,
        dueling_param=tuple({"linear_layer": discrete.NoisyLinear} for _ in range(2)),
    )
    policy = C51Policy(network, env.action_space, v_min=-shared.SUPPORT, v_max=shared.SUPPORT)
    learner = algorithm.RainbowDQN(
        policy=policy,
        optim=AdamOptimizerFactory(lr=1e-3),
        n_step_return_horizon=shared.N_STEP,
        target_update_freq=shared.TARGET_STEPS,
    ).to(device)
    buffer = data.PrioritizedVectorReplayBuffer(shared.CAPACITY, 1, alpha=0.5, beta=0.4)
    collector = data.Collector(learner, DummyVectorEnv([lambda: env]), buffer, exploration_noise=True)
    collector.reset()

    def advance(steps: int) -> None:
        with policy_within_training_step(policy):
            for _ in range(steps // steps_per_call):
                collector.collect(n_step=steps_per_call)
                for _ in range(steps_per_call // work.update_every if len(buffer) > shared.RANDOM_STEPS else 0):
                    learner.update(buffer, work.batch_size)

    return advance


if __name__ == "__main__":
    peer, work, device = sys.argv[1], WORKLOADS[sys.argv[2]], sys.argv[3]
    torch.set_num_threads(1)
    if peer in ("sb3", "sbx"):
        advance = baselines("sbx" if peer == "sbx" else "stable_baselines3", work, device)
    else:
        advance = {"pfrl": pfrl_rainbow, "tianshou": tianshou_rainbow}[peer](work, device)
    advance(work.untimed_steps)
    start = time.perf_counter()
    advance(work.timed_steps)
    print(work.timed_steps / (time.perf_counter() - start))
