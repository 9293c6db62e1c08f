"""What all commands share: `-` or `_` in options, messages instead of tracebacks, exit statuses."""

import atexit
import gc
import os
import re
import sys
from typing import Any

import click

from converters.core.errors import MindshardError
from converters.core.files.addresses import refuse_addresses
from converters.core.wording import printable

FAULT_FOUND, BAD_INPUT, INTERRUPTED = 1, 2, 130
HELP_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100}


def say(message: str = "") -> None:
    """To stderr. Messages quote users' text, which must not drive the terminal."""
    click.echo(printable(message), err=True)


def warn(*warnings: object) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")


def show(text: str = "") -> None:
    click.echo(printable(text))


def show_json(result: Any) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(result)))


def _names_files(parameter: click.Parameter) -> bool:
    """Other options may hold any text, such as a system prompt that starts with an address."""
    is_path = isinstance(parameter, click.Argument) or isinstance(parameter.type, click.Path)
    return is_path or bool(re.search("PATH|FILE|DIR", parameter.metavar or ""))


class Command(click.Command):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        settings = HELP_SETTINGS | {
            "token_normalize_func": lambda name: name.replace("_", "-"),
            "show_default": True,
        }
        super().__init__(*args, **kwargs)
        self.context_settings = settings

    def invoke(self, context: click.Context) -> Any:
        # We use no BLAS, and its idle threads, one per core, would rule out forking workers.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
        atexit.register(gc.freeze)  # or Python walks every object once more, only to exit
        try:
            for parameter in filter(_names_files, self.params):
                given = context.params.get(parameter.name or "")
                refuse_addresses(*given if isinstance(given, tuple) else [given])
            return super().invoke(context)
        except MindshardError as error:
            say(f"Error: {error}")
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            say(f"Error: {where}{error.strerror or error}. Put that right and run it again.")
        except KeyboardInterrupt:
            say("\nInterrupted.")
            sys.exit(INTERRUPTED)
        sys.exit(BAD_INPUT)
