"""Training on a vector env, in any of Gymnasium's three ways of resetting."""

import logging
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from rltrain.envs.failures import BrokenContract, EnvFailure, Failures
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.making.lane import SEEDS
from rltrain.envs.making.vector import autoreset_mode
from rltrain.envs.reading import contract
from rltrain.envs.reading.infos import StepInfos, final_observation, numbers, step_info
from rltrain.envs.reading.metrics import EpisodeMetrics
from rltrain.envs.stepping.batch import EnvBatch, Episodes, EpisodesLost, Finished, Stepped, Traits
from rltrain.envs.stepping.vector import saving
from rltrain.envs.stepping.vector.reading import Reader
from rltrain.errors import describe_with_place
from rltrain.randomness import seeds
from rltrain.spaces import Spaces
from rltrain.types import Array, Observation, State

logger = logging.getLogger(__name__)

UNDECLARED = (
    "the vector env does not say how it resets, and does not spend the step after an episode's end on that. Set "
    'its `metadata["autoreset_mode"]` to one of gymnasium.vector.AutoresetMode'
)


class VectorEnvs(EnvBatch):
    """If the env resets in the next step, a lane is *idle* for that step, and shows its last observation until then."""

    def __init__(self, factory: EnvFactory, count: int, episodes: Episodes, spaces: Spaces, traits: Traits) -> None:
        self.count = count
        self.spaces = spaces
        self.traits = traits
        self.playing = np.arange(count)
        self._factory = factory
        self._plan = episodes
        self._starts = 0  # Each gets a new seed.
        self.failures = Failures(factory.on_error, factory.max_errors)
        self._is_whole = True  # No failure has left the env in the middle of a step.
        self._env: Any = None

    def open(self) -> None:
        self._folder = self._factory.folder()
        with self._folder:
            self._env = self._factory.make_vector(self.count)
        saving.prepare(self._env)
        self._mode = autoreset_mode(self._env)
        self._reader = Reader(self._env, self.spaces)
        self._is_exact = self._factory.restore == "replay" and saving.can_be_saved(self._env)

    def start(self) -> None:
        if not self._is_exact:
            logger.warning(
                "This vector env's state cannot be saved, so a resume will cut the episodes in progress and will not "
                "be exact. To mend that for your own env, give it state_dict and load_state_dict.",
                extra={"once": True},
            )
        self._reset()

    def step(self, actions: Array) -> Stepped:
        try:
            with self._folder:
                stepped = self._step(actions)
                if self._idle.all():  # There is no step to be had in any lane, so none needs to be shown as idle.
                    self._step(self.spaces.actions.sample(np.random.default_rng(0), self.count, self.obs.mask))
            return stepped
        except (Exception, SystemExit) as error:
            self._skip(contract.failure_of(error, "step"))
        raise EpisodesLost(self.playing.tolist())

    def state_dict(self) -> State:
        own: State = {"errors": self.failures.skipped, "starts": self._starts, "lanes": None}
        if not (self._is_whole and self._is_exact):
            return own
        lanes = {"idle": self._idle, "scores": self._scores, "lengths": self._lengths, "totals": self._totals}
        with self._folder:
            return own | {"lanes": lanes | {"env": saving.save(self._env), "parts": list(self.obs.parts())}}

    def load_state_dict(self, state: State) -> list[int]:
        self.failures.skipped = state["errors"]
        self._starts = state["starts"]
        self._reset()
        saved = state["lanes"]
        if saved is None or not self._is_exact:
            logger.warning(
                "The vector env's state was not saved, so its episodes were cut as truncations. Training goes on, but "
                "will differ from a run that never stopped.",
                extra={"once": True},
            )
            return self.playing.tolist()
        with self._folder:
            saving.load(self._env, saved["env"])
        self._starts = state["starts"]
        self._idle, self._scores, self._lengths = (np.array(saved[name]) for name in ("idle", "scores", "lengths"))
        self._totals |= {name: np.array(x) for name, x in saved["totals"].items() if name in self._totals}
        self.obs = self.obs.with_parts([np.array(part) for part in saved["parts"]])
        return []

    def close(self) -> None:
        env, self._env = self._env, None
        try:
            if env is not None:
                with self._folder:
                    env.close()
        except (Exception, SystemExit) as error:
            logger.warning("The env failed in close(): %s.", describe_with_place(error), extra={"once": True})

    def _reset(self) -> None:
        seed = seeds.integer(self._plan.seed, self._plan.stream, self._starts) % SEEDS
        self._starts += 1
        try:
            with self._folder:
                observations, infos = self._env.reset(seed=seed)
        except (Exception, SystemExit) as error:
            raise contract.failure_of(error, "reset") from error
        self.obs = self._stacked(self._reader.parts(observations, infos))
        self._idle = np.zeros(self.count, bool)
        self._scores = np.zeros(self.count)
        self._lengths = np.zeros(self.count, np.int64)
        self._totals = {name: np.zeros((2, self.count)) for name in self._factory.metrics}  # Sums and counts.
        self._lives = numbers(infos, "lives", self.count)

    def _step(self, actions: Array) -> Stepped:
        batch = self.spaces.actions.to_batch(actions, self.spaces.bounds_in(self.obs.leaves))
        observations, rewards, terminated, truncated, infos = self._env.step(batch)
        score = self._reader.rewards(rewards)
        terminated = np.array(terminated, bool).reshape(self.count)
        ended = terminated | np.asarray(truncated, bool).reshape(self.count)
        idle = self._idle if self._idle.any() else None
        if idle is not None:
            if self._mode is None and (score[idle].any() or ended[idle].any()):
                raise BrokenContract(UNDECLARED)
            score[idle] = terminated[idle] = ended[idle] = 0
        lanes = ended.nonzero()[0].tolist()
        has_final = bool(lanes) and self._mode is None and final_observation(infos, lanes[0]) is not None
        mode = self._mode or (AutoresetMode.SAME_STEP if has_final else AutoresetMode.NEXT_STEP)
        is_reset = bool(lanes) and mode == AutoresetMode.SAME_STEP
        parts = self._reader.parts(observations, infos, None if is_reset else ended)
        last = self._reader.with_finals(parts, infos, lanes) if is_reset else parts
        next_obs = self._stacked(last, self.obs, restarting=idle)
        reward, terminated = self._for_learning(score, ended if self._factory.finite_horizon else terminated, infos)
        finished = self._book(score, infos, lanes)
        self._idle = ended.copy() if mode == AutoresetMode.NEXT_STEP else np.zeros_like(ended)
        self.obs = next_obs
        if lanes and mode != AutoresetMode.NEXT_STEP:
            if mode == AutoresetMode.DISABLED:
                observations, first_infos = self._env.reset(options={"reset_mask": ended.copy()})
                parts = self._reader.parts(observations, first_infos, over=~ended)
            restarted = self._stacked(parts)
            self.obs = next_obs.map(np.copy)
            for part, first in zip(self.obs.parts(), restarted.parts(), strict=True):
                part[lanes] = first[lanes]
        kept = StepInfos(infos, self.count) if self._plan.keep_info else ()
        return Stepped(
            reward=reward,
            terminated=terminated,
            ended=ended,
            next_obs=next_obs,
            finished=finished,
            frame=None,
            infos=kept,
            idle=idle,
        )

    def _for_learning(self, score: Array, terminated: Array, infos: Any) -> tuple[Array, Array]:
        atari = self._factory.atari
        if atari is not None and atari.end_on_life_loss:
            lives = numbers(infos, "lives", self.count)
            terminated = terminated | ((lives < self._lives) & ~self._idle)
            self._lives = lives
        return score.clip(-1, 1) if atari is not None and atari.clip_rewards else score, terminated

    def _book(self, score: Array, infos: Any, lanes: list[int]) -> list[Finished]:
        """Add a step to each lane's episode, and close those of `lanes`."""
        self._scores += score
        self._lengths += ~self._idle
        for name, totals in self._totals.items():
            values = numbers(infos, name, self.count)
            counted = np.isfinite(values) & ~self._idle
            totals += np.where(counted, values, 0), counted
        if not lanes:
            return []
        ends = zip(lanes, self._scores[lanes].tolist(), self._lengths[lanes].tolist(), strict=True)
        has_metrics = bool(len(infos) or self._totals)
        finished = [
            Finished(x, -1, total, n, False, self._metrics(infos, x) if has_metrics else {}) for x, total, n in ends
        ]
        for sums in (self._scores, self._lengths, *self._totals.values()):
            sums[..., lanes] = 0
        return finished

    def _metrics(self, infos: Any, lane: int) -> dict[str, float]:
        metrics = EpisodeMetrics(self._factory.metrics)
        metrics.last_info = step_info(infos, lane)
        metrics.load_state_dict({name: x[:, lane].tolist() for name, x in self._totals.items() if x[1, lane]})
        return metrics.result()

    def _stacked(
        self, parts: list[Array], before: Observation[Array] | None = None, restarting: Array | None = None
    ) -> Observation[Array]:
        """An episode's first frame stands in for those before it."""
        count = len(self.spaces.leaves)
        leaves = parts[:count]
        if (frames := self.spaces.frames) > 1 and before is None:
            leaves = [np.repeat(leaf[:, None], frames, 1) for leaf in leaves]
        elif frames > 1 and before is not None:
            leaves = [
                np.concatenate([old[:, 1:], new[:, None]], 1) for old, new in zip(before.leaves, leaves, strict=True)
            ]
            for leaf in leaves if restarting is not None else ():
                leaf[restarting] = leaf[restarting, -1:]
        return Observation(tuple(leaves), *parts[count:])

    def _skip(self, failure: EnvFailure) -> None:
        self._is_whole = False
        self.failures.skip(failure, "The vector env", "All its episodes are cut")
        self.close()
        self.open()
        self._reset()
        self._is_whole = True
