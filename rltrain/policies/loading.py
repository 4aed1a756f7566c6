"""A snapshot's policy and env. Only the parts of its config that are needed are ever run."""

from pathlib import Path

from rltrain.agents import Policy
from rltrain.config import trust
from rltrain.config.check import check_group
from rltrain.config.instantiate import build_group
from rltrain.config.resolving import resolve
from rltrain.config.trees import Config
from rltrain.envs import EnvFactory
from rltrain.jobs.build import build_agent
from rltrain.jobs.plan import read_config
from rltrain.kernels import choose_device
from rltrain.runs import snapshots


class Trained:
    def __init__(self, path: Path, best: bool, trust_code: bool, permission: str) -> None:
        """`permission` is how the caller would grant trust."""
        self.snapshot = snapshots.find_weights(path, best)
        self._best = best
        self.config = read_config(self.snapshot).config
        self.spaces = self.snapshot.spaces
        self._trust_code = trust_code
        self._permission = permission

    @property
    def step(self) -> int:
        if self._best and self.snapshot.manifest["kind"] == "snapshot":
            return self.snapshot.state["recorder"]["best"]["steps"]
        return self.snapshot.manifest["counters"]["steps"]

    def policy(self, device: str = "cpu") -> Policy:
        config = self._sections("agent", "network")
        policy = build_agent(config, self.spaces, choose_device(device), learner=False).policy
        tensors = self.snapshot.tensors(self._best).items()
        weights = {name.removeprefix("policy."): x for name, x in tensors if name.startswith("policy.")}
        policy.load_state_dict(policy.own_part(weights))
        return policy.eval()

    def env_factory(self) -> EnvFactory:
        return build_group(self._sections("env"), "env")

    def _sections(self, *sections: str) -> Config:
        config = self.config
        if self._trust_code:
            config = resolve(config | {"run_dir": None})
        else:
            trust.require(trust.foreign_code(config, sections), self.snapshot.path, self._permission)
        return config | {section: check_group(config, section) for section in sections}
