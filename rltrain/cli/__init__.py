"""The `rltrain` command."""

from rltrain.cli.command import main

__all__ = ["main"]
