"""Reads the command line, runs what it asks for, and turns the outcome into an exit status."""

import argparse
import io
import signal
import sys
from collections.abc import Sequence
from importlib import metadata

from rltrain.cli.after_training import SUBCOMMANDS
from rltrain.cli.arguments import Parser
from rltrain.cli.help import help_text
from rltrain.cli.imports import preload
from rltrain.config import trees, yaml_files
from rltrain.config.compose import Composer
from rltrain.config.overrides import unquote
from rltrain.config.resolving import resolve
from rltrain.errors import Interrupted, TrainingError, UsageError
from rltrain.system.paths import absolute


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For accents on a terminal that has none.
    try:
        _run(sys.argv[1:] if arguments is None else arguments)
    except (UsageError, TrainingError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt as stop:
        return 128 + (stop.number if isinstance(stop, Interrupted) else signal.SIGINT)
    except OSError as error:  # Such as an output that cannot be written.
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0


def _run(arguments: Sequence[str]) -> None:
    if arguments and arguments[0] in SUBCOMMANDS:
        return SUBCOMMANDS[arguments[0]](arguments[1:])
    parser = Parser(prog="rltrain", add_help=False, allow_abbrev=False)
    parser.add_argument("words", nargs="*")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("--version", action="version", version=f"rltrain {metadata.version('rltrain')}")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-c", "--cfg", choices=["job"])
    parser.add_argument("-p", "--package")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("-cd", "--config-dir", type=absolute)
    parser.add_argument("-cn", "--config-name", default="config")
    options = parser.parse_intermixed_args(arguments)
    composer = Composer(options.config_dir, options.config_name)
    if options.help:
        print(help_text(composer))
    elif options.cfg:
        _show_config(composer, options)
    elif options.package or options.resolve:
        raise UsageError("--package and --resolve go with --cfg job.")
    else:
        _train(composer, options.words, options.multirun)


def _train(composer: Composer, words: Sequence[str], multirun: bool) -> None:
    preload("rltrain.sweeps.sweep")
    from rltrain.jobs.running import run_job
    from rltrain.sweeps import stored
    from rltrain.sweeps.sweep import resume_sweep, run_sweep

    paths = [absolute(unquote(word.partition("=")[2])) for word in words if word.startswith("resume=")]
    if multirun:
        run_sweep(composer, words)
    elif paths and stored.exists(paths[-1]):
        resume_sweep(paths[-1], words)
    else:
        run_job(composer, composer.parse(words))


def _show_config(composer: Composer, options: argparse.Namespace) -> None:
    given = composer.parse(options.words)
    if path := given.paths.get("resume"):
        raise UsageError(f"--cfg job shows the config of a new run. That of {path} is in its config.yaml.")
    config = composer.compose(given)
    shown = trees.get(resolve(config) if options.resolve else config, options.package or "")
    if shown is trees.ABSENT:
        raise UsageError(f"The config has no {options.package}.")
    print(yaml_files.dump(shown), end="")
