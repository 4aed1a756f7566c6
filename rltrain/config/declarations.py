"""What the classes in a config declare about its keys, through the marks of `rltrain.marks`."""

import contextlib
import copy

from rltrain.config import trees
from rltrain.config.signatures import TOP_LEVEL, find_target, signature_of
from rltrain.config.trees import Config
from rltrain.data.settings import DataSettings
from rltrain.errors import UsageError
from rltrain.marks import IfMissing, Mark


class Declarations:
    def __init__(self, config: Config) -> None:
        """This imports the config's classes. It passes over one that cannot be imported, which `check` reports."""
        self._config = config
        self._marks = {key: setting.marks for key, setting in TOP_LEVEL.items()}
        self._marks |= {f"data.{name}": own.marks for name, own in signature_of(DataSettings).settings.items()}
        for key, part in trees.parts({key: value for key, value in config.items() if key != "candidates"}):
            with contextlib.suppress(UsageError):
                settings = signature_of(find_target(key, part["_target_"])).settings
                self._marks |= {trees.join(key, name): setting.marks for name, setting in settings.items()}

    def keys(self, *wanted: Mark, unconditionally: bool = False) -> list[str]:
        """The dotted keys that carry one of these marks. `unconditionally` includes marks whose `when` is off."""
        names = {mark.name for mark in wanted}
        found = []
        for key, marks in self._marks.items():
            for mark in marks:
                if isinstance(mark, Mark) and mark.name in names and (unconditionally or self._holds(mark, key)):
                    found.append(trees.join(key, "_target_") if mark.class_only else key)
        return list(dict.fromkeys(found))

    def complete(self, older: Config) -> Config:
        """A copy of a config, with a value for each setting that a user's class has added since it was written."""
        config = copy.deepcopy(older)
        for key, marks in self._marks.items():
            above, _, name = key.rpartition(".")
            part = trees.get(config, above)
            for mark in marks:
                if isinstance(mark, IfMissing) and trees.is_part(part):
                    part.setdefault(name, copy.deepcopy(mark.value))
        return config

    def _holds(self, mark: Mark, key: str) -> bool:
        if mark.condition is None:
            return True
        return bool(trees.get(self._config, trees.join(key.rpartition(".")[0], mark.condition)))
