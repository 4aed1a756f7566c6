"""A snapshot's policy and env. Only the parts of its config that are needed are ever run."""

from pathlib import Path

import numpy as np
from torch import Tensor

from rltrain.agents import Agent, Policy
from rltrain.agents.parts.recalling_policy import RecallingPolicy
from rltrain.agents.weights import load_policy_weights, load_weights
from rltrain.config import held_out, trust
from rltrain.config.check import check_group
from rltrain.config.instantiate import build_group
from rltrain.config.overrides import Overrides
from rltrain.config.resolving import resolve
from rltrain.config.resume import needing_trust
from rltrain.config.signatures import signature_of
from rltrain.config.trees import Config
from rltrain.config.values import validate
from rltrain.envs import EnvFactory
from rltrain.errors import UsageError, describe
from rltrain.jobs.agents import build_agent
from rltrain.jobs.plan import config_of_weights, read_config
from rltrain.kernels import choose_device
from rltrain.runs import snapshots
from rltrain.spaces import Spaces
from rltrain.spaces.games import Game, GameSpaces
from rltrain.training.evaluation import Choose
from rltrain.types import NO_ENV, Array, Clock, Observation


class Trained:
    def __init__(self, path: Path, which: snapshots.Which, trust_code: bool, permission: str) -> None:
        """`permission` is how the caller would grant trust."""
        self._weights = snapshots.find_weights(path, which)
        self._facts = self._weights.facts
        self.snapshot = self._weights.snapshot
        self._stored = read_config(self.snapshot).config
        self.config = config_of_weights(self._weights)
        self.spaces = self.snapshot.spaces.recalling(*_recalled(self.config))
        self.which = "last" if not self._weights.is_best else "best" if which == "best" else "chosen"
        self._trust_code = trust_code
        self._permission = permission

    @property
    def step(self) -> int:
        return self._facts.counters["steps"]

    @property
    def game(self) -> Game | None:
        return self.spaces.game if isinstance(self.spaces, GameSpaces) else None

    @property
    def is_from_a_table(self) -> bool:
        """Its spaces are a table's, since it had no env."""
        return self.config["env"]["id"] == NO_ENV and bool(self.config["data"]["columns"]["action"])

    @property
    def prices(self) -> dict[str, float]:
        """Those of its limits, if its run's summary is at hand."""
        run = snapshots.run_of(self.snapshot.path) or snapshots.run_of(self.snapshot.path.parent)
        summary = run and run.read_summary()
        return {name: own["price"] for name, own in summary["constraints"].items()} if summary else {}

    @property
    def clock(self) -> Clock:
        """As it stood when these weights trained, for their schedules."""
        trainer = self.config["trainer"]
        data = self.config["data"]
        is_clone = data["path"] and data["clone_updates"] not in (0, "auto")  # It has no random warm-up.
        return Clock(
            self.step - self._facts.earlier_steps,
            warmup_steps=0 if is_clone else trainer["warmup_steps"],
            schedule_steps=trainer["schedule_steps"] or 1,
        )

    def require_one_agent(self, user: str) -> None:
        if self.game is not None:
            raise UsageError(f"{user} is for one agent, and {self.config['env']['id']} has several.")

    def policy(self, device: str = "cpu") -> Policy:
        """For the env's own observations. Its memory holds all that it recalls."""
        policy = self.actor(device).policy
        return policy if self.spaces.recall is None else RecallingPolicy(policy, self.spaces.recall)

    def actor(self, device: str = "cpu", seed: int | None = None) -> Agent:
        """An agent that can only act. `seed` is for its samples."""
        own = np.random.SeedSequence(seed)
        agent = build_agent(self._agent_config(), self._agent_spaces, choose_device(device), learner=False, seed=own)
        load_policy_weights(agent, self._tensors())
        return agent.eval()

    def chooser(self, actor: Agent, sample: bool) -> Choose:
        """Greedy, or else as in training after the warm-up, but holding nothing from one step to the next."""

        def sampled(obs: Observation[Array]) -> tuple[Array, Array | None]:
            clock = self.clock
            action, memory = actor.policy.on_arrays(obs, actor.noise_for(obs, clock))
            epsilon = actor.scheduled(clock).get("epsilon", 0.0)
            return actor.spaces.sized_as(obs).actions.mix(action, epsilon, actor.rng, obs.mask), memory

        return sampled if sample else actor.policy.greedy

    def learner(self, device: str = "cpu") -> tuple[Agent, float]:
        """The whole agent, and what its value of 1 is worth in the env's units."""
        agent = build_agent(self._agent_config(), self._agent_spaces, choose_device(device))
        tensors = self._tensors()
        if self._facts.is_whole:
            agent.load_state_dict(tensors)
        elif self._facts.value_unit is None and agent.units.return_scale is not None:
            raise UsageError(f"{self.snapshot.path} does not hold its rewards' scale. Load the run's last policy.")
        else:
            load_weights(agent, tensors)
        return agent.eval(), self._facts.value_unit or agent.units.value_unit

    def env_factory(self) -> EnvFactory:
        """Training's."""
        self._require_trust(trust.foreign_code(self.config, ["env"]))
        return _factory(self._resolved())

    def evaluation_factory(self, given: Overrides) -> tuple[EnvFactory, bool]:
        """That of the run's evaluations with these `env` settings on top, and whether it differs from training's."""
        config = self._resolved()
        try:
            env = held_out.for_evaluation(config)["env"]
        except (KeyError, TypeError, AttributeError) as error:
            raise UsageError(f"The env's settings in {self.snapshot.path} are damaged ({describe(error)}).") from error
        new_id = given.choice("env") or given.named().get("env.id")
        section = {"env": held_out.changed_env(env, {"id": new_id})}
        self._require_trust(needing_trust({"env": env}, given.drafted(section), given))
        given.only("env").apply(section)
        factory = _factory(section).changed(**({} if new_id else self.snapshot.overlooked))
        return factory, section["env"] != config["env"]

    def find_baselines(self) -> list[str]:
        """The names of those that its run was scored against."""
        self._require_trust(trust.foreign_code({**self.config, "trainer": {"baselines": self._baselines}}, ["trainer"]))
        return self._baselines

    def other(self, path: Path) -> "Trained":
        """Another run's chosen policy, which is trusted as this one is."""
        return Trained(path, "chosen", self._trust_code, self._permission)

    @property
    def _agent_spaces(self) -> Spaces:
        self.require_one_agent("This")
        return self.spaces

    def _tensors(self) -> dict[str, Tensor]:
        return self._weights.tensors()

    @property
    def _baselines(self) -> list[str]:
        return validate("trainer.baselines", self.config["trainer"]["baselines"], [list[str]])

    def _agent_config(self) -> Config:
        self._require_trust(trust.foreign_code(self.config, ["agent", "network"]))
        config = self._resolved()
        return config | {section: check_group(config, section) for section in ("agent", "network")}

    def _resolved(self) -> Config:
        return resolve(self.config | {"run_dir": None}) if self._trust_code else self.config

    def _require_trust(self, names: set[str]) -> None:
        if not self._trust_code:
            trust.require(names, self.snapshot.path, self._stored, self._permission)


def _recalled(config: Config) -> tuple[int, int | None]:
    """These are checked by themselves, since a policy needs nothing else of its env."""
    settings = signature_of(EnvFactory).settings
    history, clock = (
        validate(f"env.{name}", config["env"].get(name), [settings[name].annotation]) for name in ("history", "clock")
    )
    return history, clock


def _factory(config: Config) -> EnvFactory:
    return build_group({"env": check_group(config, "env")}, "env")
