"""A snapshot's policy and env. Only the parts of its config that are needed are ever run."""

from pathlib import Path

from rltrain.agents import Policy
from rltrain.compilation import choose_device
from rltrain.config import saved
from rltrain.config.build import build_agent, build_group
from rltrain.config.check import check_group
from rltrain.config.compose import resolve
from rltrain.config.trees import Config
from rltrain.envs import EnvFactory
from rltrain.jobs.plan import read_config
from rltrain.runs import snapshots


class Trained:
    def __init__(self, path: Path, best: bool, trust_code: bool, permission: str) -> None:
        """`permission` is how the caller would grant trust."""
        self.snapshot, self._best = snapshots.find_weights(path, best), best
        self.config, self.spaces = read_config(self.snapshot), self.snapshot.spaces
        self._trust_code, self._permission = trust_code, permission

    @property
    def step(self) -> int:
        if self._best and self.snapshot.manifest["kind"] == "snapshot":
            return self.snapshot.state["recorder"]["best"]["steps"]
        return self.snapshot.manifest["counters"]["steps"]

    def policy(self, device: str = "cpu") -> Policy:
        policy = build_agent(self._sections("agent", "network"), self.spaces, choose_device(device)).policy
        tensors = self.snapshot.tensors(self._best).items()
        policy.load_state_dict({name.removeprefix("policy."): x for name, x in tensors if name.startswith("policy.")})
        return policy.eval()

    def env_factory(self) -> EnvFactory:
        return build_group(self._sections("env"), "env")

    def _sections(self, *sections: str) -> Config:
        config = self.config
        if self._trust_code:
            config = resolve(config | {"run_dir": None})
        else:
            saved.require_trust(saved.foreign_code(config, sections), self.snapshot.path, self._permission)
        return config | {section: check_group(config, section) for section in sections}
