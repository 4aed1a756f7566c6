"""The learning algorithms. An agent sees no env, buffer, logger or config object."""

from rltrain.agents.base import Agent, AgentArguments, Role
from rltrain.agents.bc import BC
from rltrain.agents.ddpg import DDPG
from rltrain.agents.dqn import DQN
from rltrain.agents.iql import IQL
from rltrain.agents.mmd import MMD
from rltrain.agents.policy import Policy
from rltrain.agents.ppo import PPO
from rltrain.agents.pqn import PQN
from rltrain.agents.sac import SAC
from rltrain.agents.table import Table

__all__ = ["BC", "DDPG", "DQN", "IQL", "MMD", "PPO", "PQN", "SAC", "Agent", "AgentArguments", "Policy", "Role", "Table"]
