"""Shows stored text so that it cannot pass for our own lines, marks or names. Every output goes through these."""

import re
import unicodedata
from functools import lru_cache

from .checks import to_json


def one_line(text: str, limit: int | None = None) -> str:
    """Turns each run of white space into one space, and cuts the text to at most `limit` characters."""
    return clipped(" ".join(text.split()), limit)


def clipped(text: str, limit: int | None) -> str:
    return text if limit is None or len(text) <= limit else text[: limit - 1] + "…"


def indented(text: str, margin: str = "  ") -> str:
    """Each line after the first starts with the margin, so only our own lines start at the edge."""
    # `splitlines` knows every character that a model or a terminal might take for the end of a line.
    first, *rest = text.strip().splitlines() or [""]
    return "\n".join([first, *(line and margin + line for line in rest)]) if rest else first


def quoted(name: str, limit: int | None = None) -> str:
    return to_json(one_line(name, limit))


@lru_cache(4096)
def quoted_if(notation: re.Pattern[str], name: str, limit: int) -> str:
    """A name on one line. It is put in quotes when it holds some of the notation that surrounds it."""
    short = one_line(name, limit)
    return quoted(short) if notation.search(as_read(short)) else short


def as_read(text: str) -> str:
    """The text as a model may read it: full-width characters become plain ones, and invisible ones are dropped."""
    return "".join(c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) not in ("Cf", "Cc"))
