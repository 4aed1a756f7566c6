"""The learning algorithms. An agent sees no env, buffer, logger or config object."""

from rltrain.agents.base import Agent, AgentArguments
from rltrain.agents.ddpg import DDPG
from rltrain.agents.dqn import DQN
from rltrain.agents.policy import Policy
from rltrain.agents.ppo import PPO
from rltrain.agents.sac import SAC

__all__ = ["DDPG", "DQN", "PPO", "SAC", "Agent", "AgentArguments", "Policy"]
