"""Everything that is printed passes through here, so that stored text can never steer a terminal."""

import io
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import click

from atom_memory.serialising import to_json

# Controls but for tab and line feed, line separators, changes of writing direction, and surrogates that are no bytes.
_ACTIVE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udc7f\udd00-\udfff]")
_PASSWORD = re.compile(r"(\bpostgres(?:ql)?[+\w]*:/+[^:/\s]*:)(?!password@)\S*(?=@)|(\bpassword=)[^&\s]*")


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(r"\1\2***", text)


def use_utf8() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def rejoined(text: str) -> str:
    """Under an ASCII locale, Python hands over arguments and paths as single escaped bytes."""
    return text.encode(errors="surrogateescape").decode(errors="surrogateescape")


def _inert(text: str) -> str:
    """The escapes are JSON's, so that JSON keeps its meaning."""
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def emit(text: str) -> None:
    """A result, on standard output."""
    click.echo(_inert(text))


def emit_exactly(json_lines: Iterable[str]) -> None:
    """Escapes keep their meaning in JSON, so these lines decode to just what was stored."""
    sys.stdout.writelines(f"{_inert(line)}\n" for line in json_lines)
    sys.stdout.flush()


def emit_json(value: object) -> None:
    emit(to_json(value))


def tell(text: str) -> None:
    """Anything that is not a result, on standard error. A URL in the wrong place may be quoted in it."""
    # Rejoined bytes can spell a control character, so the text is made inert on both sides.
    click.echo(_inert(rejoined(_inert(without_passwords(text)))), file=sys.stderr)


def warn(text: str) -> None:
    tell(f"warning: {text}")


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


@contextmanager
def showing_warnings() -> Iterator[None]:
    logger, handler = logging.getLogger("atom_memory"), _Warnings(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def progress_bar(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Gives a function of the number done and, optionally, the total. Draws only on a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (TextColumn(label, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    console = Console(file=sys.stderr)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done, total=None: bar.update(task, completed=done, total=total)
