"""Writing episodes as a Minari data set, which appears whole or not at all."""

import contextlib
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from rltrain.data import loose
from rltrain.data.fitting import Fitter, spaces_of
from rltrain.data.reading import METADATA
from rltrain.errors import UsageError, describe
from rltrain.spaces.observations import READABLE, pruned

STEPS_AT_ONCE = 1000  # Minari rewrites its metadata at each call.
COPYING_SHARE = 0.1  # Of the time.
FIELDS = ("observations", "actions", "rewards", "terminated", "infos", "seed")


class Writer:
    def __init__(self, storage: MinariStorage, name: str) -> None:
        self._storage = storage
        self._spaces = storage.observation_space, storage.action_space
        self._fitter = Fitter(name, *self._spaces, spaces_of(*self._spaces))
        self._waiting: list[EpisodeBuffer] = []
        self.returns: list[float] = []
        self.steps = 0
        self._next_copy = 0.0

    def add(self, episode: Mapping[str, Any]) -> None:
        """It has the `FIELDS`, of which the last three are optional."""
        number = len(self.returns)
        try:
            if unknown := [name for name in episode if name not in FIELDS]:
                raise ValueError(f"it has the key {unknown[0]!r}, but the keys are {', '.join(FIELDS)}")
            rewards = np.asarray(episode["rewards"], np.float64)
            last = np.arange(len(rewards)) == len(rewards) - 1
            terminated = loose.has_terminated(episode.get("terminated", False), len(rewards))
            raw = {"rewards": rewards, "terminations": last & terminated, "truncations": last & (not terminated)}
            raw["observations"] = loose.stacked(episode["observations"], self._spaces[0])
            raw["actions"] = loose.stacked(episode["actions"], self._spaces[1])
            infos = loose.info_columns(episode.get("infos"))
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(
                f"Episode {number} is not in the form that write_data takes ({describe(error)})."
            ) from error
        self._fitter.episode(number, raw)
        raw["rewards"] = rewards.ravel()
        raw["observations"] = _cast(raw["observations"], self._spaces[0])
        raw["actions"] = _cast(raw["actions"], self._spaces[1])
        self._waiting.append(EpisodeBuffer(id=number, seed=episode.get("seed"), infos=infos, **raw))
        self.returns.append(float(rewards.sum()))
        before = self.steps
        self.steps += len(rewards)
        if self.steps // STEPS_AT_ONCE > before // STEPS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        self._storage.update_episodes(self._waiting)
        self._waiting = []

    def publish(self, path: Path) -> None:
        """Put a copy of the episodes so far there. At every moment, that is a whole data set."""
        self.flush()
        own = Path(self._storage.data_path)
        copy = shutil.copytree(own, own.parent.with_name("copy") / "data", dirs_exist_ok=True)
        if not (path / "data").exists():
            copy.parent.replace(path)
            return
        for file in sorted(copy.iterdir(), key=lambda file: file.name == METADATA):  # That counts the episodes.
            file.replace(path / "data" / file.name)

    def publish_if_cheap(self, path: Path) -> None:
        if (start := time.monotonic()) >= self._next_copy:
            self.publish(path)
            self._next_copy = start + (time.monotonic() - start) / COPYING_SHARE


def require_room(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UsageError(f"{path} already exists, and data is never overwritten. Choose another directory.")


@contextlib.contextmanager
def writing(path: Path, observations: gym.Space[Any], actions: gym.Space[Any]) -> Iterator[Writer]:
    require_room(path)
    observations = pruned(observations, (*READABLE, gym.spaces.Text))
    spaces_of(observations, actions)  # It refuses those that no run could use.
    if slashed := [key for space in (observations, actions) for key in _keys(space) if "/" in str(key)]:
        raise UsageError(f"Minari cannot read a key with a slash in it. Rename {slashed[0]!r}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{path.name}-", dir=path.parent))
    try:
        (scratch / "set").mkdir()
        storage = MinariStorage.new(scratch / "set/data", observations, actions, jpeg_encoding=False)
        name = re.sub(r"[^\w-]|-v\d+$", "", path.name, flags=re.ASCII) or "episodes"
        storage.update_metadata({"dataset_id": f"{name}-v0", "minari_version": minari.__version__})
        writer = Writer(storage, f"the data for {path}")
        yield writer
        if not writer.returns:
            raise UsageError(f"There are no episodes to write to {path}.")
        writer.flush()
        if path.exists() and any(path.iterdir()):
            writer.publish(path)
        else:
            (scratch / "set").replace(path)
    finally:
        shutil.rmtree(scratch)


def write_episodes(
    path: Path, episodes: Iterable[Mapping[str, Any]], observations: gym.Space[Any], actions: gym.Space[Any]
) -> None:
    with writing(path, observations, actions) as writer:
        for episode in episodes:
            writer.add(episode)


def _keys(space: gym.Space[Any]) -> Iterator[Any]:
    if isinstance(space, gym.spaces.Dict):
        yield from space
    for child in space.values() if isinstance(space, gym.spaces.Dict) else getattr(space, "spaces", ()):
        yield from _keys(child)


def _cast(nest: Any, space: gym.Space[Any]) -> Any:
    if isinstance(space, gym.spaces.Dict):
        return {key: _cast(nest[key], child) for key, child in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(map(_cast, nest, space))
    if isinstance(space, gym.spaces.Text):
        return nest
    return nest.astype(space.dtype).reshape(len(nest), *(space.shape or ()))
