"""Everything that is printed passes through here, so that stored text can never steer a terminal."""

import io
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import click

from atom_memory.serialising import to_json

# What a terminal might act on: control characters other than tab and line feed, line separators, and changes of
# writing direction. Also lone surrogates, except those by which Python stands in for undecodable bytes.
_ACTIVE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udc7f\udd00-\udfff]")
_PASSWORD = re.compile(r"(\bpostgres(?:ql)?[+\w]*:/+[^:/\s]*:)(?!password@)\S*(?=@)|(\bpassword=)[^&\s]*")


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(r"\1\2***", text)


def use_utf8() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def rejoined(text: str) -> str:
    """Decodes an argument or path as UTF-8. Under an ASCII locale, Python leaves each of its bytes escaped."""
    return text.encode(errors="surrogateescape").decode(errors="surrogateescape")


def _inert(text: str) -> str:
    """Escapes what a terminal might act on. It uses JSON's \\uXXXX form, so JSON output still decodes the same."""
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def emit(text: str) -> None:
    """A result, on standard output."""
    click.echo(_inert(text))


def emit_exactly(json_lines: Iterable[str]) -> None:
    """Streams JSON lines to standard output. They decode to exactly what was stored."""
    sys.stdout.writelines(f"{_inert(line)}\n" for line in json_lines)
    sys.stdout.flush()


def emit_json(value: object) -> None:
    emit(to_json(value))


def tell(text: str) -> None:
    """Anything that is not a result, on standard error. Errors may quote a database URL, so passwords are masked."""
    # Escaped twice: `rejoined` fails on other surrogates, and the bytes that it joins can spell a control character.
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
