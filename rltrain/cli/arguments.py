"""An argument parser whose complaints are rltrain's one-line errors."""

import argparse
from typing import NoReturn

from rltrain.errors import UsageError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")
