"""Which C++ compiler to use."""

import os
import shlex
import shutil
import sys


def compiler() -> list[str]:
    """The start of a command. As in make, `CXX` may hold arguments, such as `ccache g++` or `g++ -mno-avx512f`."""
    named = os.environ.get("CXX", "").strip()
    if not named:
        return ["clang++" if sys.platform == "darwin" else "g++"]
    if shutil.which(named):  # A path may have spaces.
        return [named]
    try:
        return shlex.split(named)
    except ValueError:
        return [named]


def has_compiler() -> bool:
    return shutil.which(compiler()[0]) is not None
