"""Opening a Minari data set. Nothing here makes the env that the set names, or looks for it anywhere but on disk."""

import contextlib
import json
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import h5py
import numpy as np
from minari.dataset.minari_storage import MinariStorage, is_image_space
from minari.serialization import deserialize_space

from rltrain.data.fitting import Fitter
from rltrain.errors import UsageError, describe
from rltrain.spaces import Spaces, bounds, masks
from rltrain.spaces.observations import READABLE
from rltrain.types import Array, Episode

METADATA = "metadata.json"
HDF5_FILE = "main_data.hdf5"
PER_STEP = ("rewards", "terminations", "truncations")
CACHE_BYTES = 2**20  # HDF5's own cache of object headers would grow to many times the size of short episodes.

Raw = dict[str, Any]
"""One episode under Minari's names. Observations and actions nest as their spaces do, with an array at each leaf."""


class DataSet:
    def __init__(self, path: Path, metrics: Collection[str] = ()) -> None:
        """`path` is the set's directory, its `data` directory, or a file in that. Other `metrics` may go unread."""
        self.path = path
        self._info_keys = {masks.KEY, bounds.KEY, *metrics, *(name.partition(".")[0] for name in metrics)}
        places = [path.parent] if path.name in (METADATA, HDF5_FILE) else [path / "data", path]
        found = [place for place in places if (place / METADATA).is_file()]
        if not found:
            problem = f"holds no data/{METADATA}, so it is no Minari data set" if path.exists() else "does not exist"
            raise UsageError(
                f"data.path={path} {problem}. Give the directory of one, as rltrain record or rltrain.write_data "
                "makes it, or a table that ends in .csv, .tsv, .xlsx or .parquet. Nothing is ever downloaded."
            )
        self._folder = found[0]
        with self._blaming(METADATA):
            self._metadata = metadata = json.loads((self._folder / METADATA).read_bytes())
            if missing := [key for key in ("observation_space", "action_space") if key not in metadata]:
                raise UsageError(
                    f"The {METADATA} of {path} has no {missing[0]}, and rltrain does not run an env that a data set "
                    "names. Write the set again with both spaces, as rltrain.write_data does."
                )
            with warnings.catch_warnings(action="ignore"):
                self.observation_space: gym.Space[Any] = deserialize_space(metadata["observation_space"])
                self.action_space: gym.Space[Any] = deserialize_space(metadata["action_space"])
            self.episode_count = int(metadata["total_episodes"])
            self.step_count = int(metadata["total_steps"])
        if self.episode_count < 1 or self.step_count < 1:
            raise UsageError(f"The data set {path} has no episodes. Record some, or give another data.path.")

    def episodes(self) -> Iterator[Raw]:
        """In order, one at a time."""
        steps = 0
        with contextlib.closing(self._read_directly() if self._is_plain else self._read_by_minari()) as episodes:
            for number in range(self.episode_count):
                with self._blaming(f"episode {number}"):
                    episode = next(episodes)
                    steps += len(episode["rewards"])
                    if steps > self.step_count:
                        raise ValueError(f"{METADATA} counts only {self.step_count:,} steps in all")
                yield episode

    def fitted(self, spaces: Spaces) -> Iterator[tuple[Episode, dict[str, Any]]]:
        """Each with its infos."""
        fitter = Fitter(f"the data set {self.path}", self.observation_space, self.action_space, spaces)
        for number, raw in enumerate(self.episodes()):
            yield fitter.episode(number, raw), raw["infos"] or {}

    def metric_means(self) -> dict[str, float]:
        """Only a table has metrics that the user has listed."""
        return {}

    @property
    def first_infos(self) -> dict[str, Any]:
        with contextlib.closing(self.episodes()) as episodes:  # type: ignore[type-var]
            return next(episodes)["infos"] or {}

    @property
    def _is_plain(self) -> bool:
        has_jpeg = self._metadata.get("jpeg_encoding", True) and _has_image(self.observation_space)
        return self._metadata.get("data_format", "hdf5") == "hdf5" and not has_jpeg

    def _read_by_minari(self) -> Any:
        yield from MinariStorage.read(self._folder).get_episodes(range(self.episode_count))

    def _read_directly(self) -> Any:
        """Minari's reader takes several times as long for each episode, which matters for many short ones."""
        with self._blaming(HDF5_FILE):
            file = h5py.File(self._folder / HDF5_FILE, "r", locking=False)
        with file:
            cache = file.id.get_mdc_config()
            cache.set_initial_size = True
            cache.initial_size = cache.min_size = cache.max_size = CACHE_BYTES
            file.id.set_mdc_config(cache)
            for number in range(self.episode_count):
                group = h5py.h5g.open(file.id, f"episode_{number}".encode())
                episode = {name: _read(group, name) for name in PER_STEP}
                episode["observations"] = _read(group, "observations", self.observation_space)
                episode["actions"] = _read(group, "actions", self.action_space)
                has_infos = group.links.exists(b"infos")
                keys = [key for key in self._info_keys if has_infos and group.links.exists(f"infos/{key}".encode())]
                yield episode | {"infos": {key: _read_nest(group, f"infos/{key}") for key in keys}}

    @contextlib.contextmanager
    def _blaming(self, place: str) -> Iterator[None]:
        try:
            yield
        except UsageError:
            raise
        except Exception as error:
            fix = "Install what it needs." if isinstance(error, ImportError) else "Copy or write the data set again."
            raise UsageError(
                f"In the data set {self.path}, {place} cannot be read ({describe(error)}). {fix}"
            ) from error


def _read(group: Any, name: str, space: gym.Space[Any] | None = None) -> Any:
    if isinstance(space, gym.spaces.Dict):
        return {
            key: _read(group, f"{name}/{key}", child) for key, child in space.items() if isinstance(child, READABLE)
        }
    if isinstance(space, gym.spaces.Tuple):
        return tuple(_read(group, f"{name}/_index_{i}", child) for i, child in enumerate(space))
    try:
        stored = h5py.h5d.open(group, name.encode())
        array: Array = np.empty(stored.shape, stored.dtype)
        stored.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
    except (KeyError, OSError) as error:
        raise ValueError(f"its {name} are missing or damaged") from error
    return array


def _read_nest(group: Any, name: str) -> Any:
    if isinstance(inner := h5py.h5o.open(group, name.encode()), h5py.h5g.GroupID):
        return {key.decode(): _read_nest(inner, key.decode()) for key in inner}
    return _read(group, name)


def _has_image(space: gym.Space[Any]) -> bool:
    if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        return any(map(_has_image, space.values() if isinstance(space, gym.spaces.Dict) else space))
    return is_image_space(space)
