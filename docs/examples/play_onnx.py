"""Play an exported policy with ONNX Runtime alone: python play_onnx.py policy.onnx LunarLander-v3"""

import sys

import gymnasium as gym
import numpy as np
import onnxruntime


def play(path, env_id, seed=None):
    """One episode's return and actions, for an env whose observation is a single array or number."""
    session, env = onnxruntime.InferenceSession(path), gym.make(env_id)
    inputs = {port.name: port for port in session.get_inputs()}
    feed = {"memory": np.zeros((1, inputs["memory"].shape[1]), np.float32)} if "memory" in inputs else {}
    (observation, info), total, actions, done = env.reset(seed=seed), 0.0, [], False
    while not done:
        feed["observation"] = np.array([observation], env.observation_space.dtype)
        if "action_mask" in inputs:
            feed["action_mask"] = np.array([info["action_mask"]], bool)
        action, *memory = session.run(None, feed)
        if memory:
            feed["memory"] = memory[0]
        observation, reward, terminated, truncated, info = env.step(action[0])
        total, done = total + reward, terminated or truncated
        actions.append(action[0])
    return total, actions


if __name__ == "__main__":
    print(f"Return: {play(*sys.argv[1:3])[0]:.1f}")
