"""The `atom-memory` command. Its subcommands are grouped into modules by topic, and registered here."""

import gc
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from atom_memory import AtomMemoryError

from . import archiving, forgetting, importing, organizing, reading, serving, signals, terminal, upkeep, writing

_INTERRUPTED = 130


@click.group(
    commands=[
        writing.add,
        importing.import_,
        reading.read,
        reading.search,
        reading.show,
        writing.revise,
        writing.retire,
        writing.correct,
        forgetting.forget,
        organizing.organize,
        upkeep.index,
        upkeep.status,
        archiving.check,
        archiving.export,
        archiving.restore,
        archiving.backup,
        archiving.copy,
        serving.mcp,
        serving.serve,
        serving.token,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="atom-memory")
def cli() -> None:
    """Long-term memory for LLM agents, in one SQLite file."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if arguments is None:
        # Loading the servers' libraries makes many lasting objects, which each collection would go through again.
        gc.freeze()
        gc.set_threshold(50_000)
    terminal.use_utf8()
    with signals.ending_cleanly(owns_process=arguments is None), terminal.showing_warnings():
        sys.exit(_run(arguments))


def _run(arguments: Sequence[str] | None) -> int:
    try:
        # Even in this mode, click ends quietly on a closed pipe and turns Ctrl-C into Abort.
        return cli.main(arguments, "atom-memory", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show(shown := io.StringIO())
        terminal.tell(shown.getvalue().rstrip())
        return error.exit_code
    except click.Abort:
        terminal.tell("Interrupted. What was committed is kept.")
        return _INTERRUPTED
    except AtomMemoryError as error:
        terminal.tell(f"error [{error.code}]: {error}")
    except OSError as error:
        terminal.tell(f"error [IO_ERROR]: {error}. Check where the input comes from and the output goes.")
    return 1
