"""A config in the making. Each key knows where its value came from, and gives way only to a higher origin."""

import enum
from collections.abc import Collection, Iterable
from typing import Any

from rltrain.config import trees
from rltrain.config.files import ConfigFiles
from rltrain.config.overrides import Overrides
from rltrain.config.trees import Config


class Origin(enum.IntEnum):
    """The command line's values are above them all, and are applied last."""

    DEFAULT = enum.auto()  # A built-in file that the user did not choose, or the agent's.
    SUITE = enum.auto()  # The preprocessing of a family of games.
    PRESET = enum.auto()
    CHOSEN_FILE = enum.auto()  # A built-in file that the user chose, as with network=impala.
    DERIVED = enum.auto()  # It follows from other settings, as a support does from scaled rewards.
    OWN_FILE = enum.auto()  # One in the user's config directory.


class Layers:
    def __init__(
        self, files: ConfigFiles, choices: dict[str, str], given: Overrides, usual: Collection[str] | None = None
    ) -> None:
        """It begins with the groups' files. Any but the `usual` ones count as chosen, if those are given."""
        self.config = files.load(choices)
        self._given = given
        self._origins: dict[str, Origin] = {}
        self._in_own_agent_files: set[str] = set()
        own: list[str] = []
        for path, package in files.packages(choices).items():
            if files.is_users(path):
                own += (keys := files.keys_in(path, package))
                self._origins |= dict.fromkeys(keys, Origin.OWN_FILE)
                if path.startswith("agent/") and path in (usual or ()):
                    self._in_own_agent_files.update(keys)
                else:
                    self._in_own_agent_files.difference_update(keys)
            elif usual is not None and path not in usual:
                self._origins = dict.fromkeys(files.keys_in(path, package), Origin.CHOSEN_FILE) | self._origins
        self.set_by_user = [key for key in given.named() if not trees.within(key, "choices")] + own

    @property
    def draft(self) -> Config:
        """With the command line's values."""
        return self._given.drafted(self.config)

    def is_open(self, key: str, origin: Origin) -> bool:
        """Whether no higher origin has set the key, a part of it, or the whole that it is a part of."""
        higher = (other for other, own in self._origins.items() if own > origin)
        return not any(trees.within(key, other) or trees.within(other, key) for other in higher)

    def add(self, origin: Origin, values: Iterable[tuple[str, Any]]) -> None:
        for key, value in values:
            if self.is_open(key, origin):
                trees.put(self.config, key, value)
                self._origins[key] = origin

    def open_the_agents_files(self, keys: Iterable[str]) -> None:
        """A preset of the user's own is there to refine the agent's file, even if that is the user's too."""
        for key in self._in_own_agent_files.intersection(keys):
            del self._origins[key]
