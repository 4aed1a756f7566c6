"""The `rltrain` command."""

from collections.abc import Sequence

from rltrain.cli.imports import preload

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    preload("rltrain.cli.command")
    from rltrain.cli import command

    return command.main(arguments)
