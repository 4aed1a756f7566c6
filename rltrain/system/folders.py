"""Keeping the working directory as it is, though a user's code may change it."""

import os


class Folder:
    """Inside the block, the working directory is where the last such block left it. Outside, it never changes."""

    def __init__(self, path: str | None = None) -> None:
        self.path = path  # None until a block has moved.

    def __enter__(self) -> None:
        self._home = os.getcwd()  # noqa: PTH109 (it is called for every step)
        if self.path is not None:
            os.chdir(self.path)

    def __exit__(self, *_: object) -> None:
        there = os.getcwd()  # noqa: PTH109
        self.path = None if there == self._home else there
        if self.path is not None:
            os.chdir(self._home)
