"""The `rltrain` command."""

from collections.abc import Sequence

from rltrain.cli.imports import quitting_on_ctrl_c

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    with quitting_on_ctrl_c():
        from rltrain.cli import command
    return command.main(arguments)
