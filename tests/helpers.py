"""An embedder, a clock and processes for the behaviour tests."""

import os
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache
from hashlib import shake_128
from pathlib import Path
from textwrap import dedent

import apsw
import numpy as np

import atom_memory as am

MONDAY = datetime(2025, 3, 3, 9, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
INVENTED_REF = "0123456789ab.cdefgh"


def tries(most):
    """How many generated inputs a test tries: a quarter of them, unless ATOM_MEMORY_TEST_THOROUGH is set, as in CI."""
    return most if os.environ.get("ATOM_MEMORY_TEST_THOROUGH") else max(most // 4, 1)


class Clock:
    def __init__(self):
        self.now = MONDAY

    def __call__(self):
        return self.now

    def advance(self, step=HOUR):
        self.now += step
        return self.now


@cache
def _direction(space, word, dimensions):
    return np.frombuffer(shake_128(f"{space} {word}".encode()).digest(dimensions), np.int8).astype(np.float32)


class WordEmbedder:
    """Adds up a random direction for each word, and records what it is asked.

    To it "catish" means "cat". The word index disagrees, so such a query can only be answered by vectors.
    """

    def __init__(self, id="words", dimensions=384):
        self.id = id
        self.dimensions = dimensions
        self.documents = []
        self.calls = 0
        self.calls_left = float("inf")

    def embed(self, texts, purpose):
        self.calls += 1
        if self.calls_left <= 0:
            raise ConnectionError("the model is down")
        self.calls_left -= 1
        if purpose == "document":
            self.documents += texts
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for word in re.findall(r"\w+", text.lower()):
                vector += _direction(self.id, word.removesuffix("ish"), self.dimensions)
        return vectors


def ordered(result):
    """The texts of a page, a recall or an inspection's neighbours, in their order."""
    atoms = [neighbor.atom for neighbor in result.neighbors] if isinstance(result, am.Inspection) else result.items
    return [atom.text for atom in atoms]


def pages(call, *arguments, **options):
    """Follows the cursor to the end."""
    page = call(*arguments, **options)
    yield page
    while page.cursor is not None:
        page = call(*arguments, cursor=page.cursor, **options)
        yield page


def write_all(memory, texts, **content):
    return list(memory.write_batch([am.Create(text, **content) for text in texts]).changes.values())


def sql(path, statement):
    """Goes behind the library's back, as damage or another program would."""
    with closing(apsw.Connection(str(path))) as connection:
        return connection.execute(statement).fetchall()


@contextmanager
def python(code, *arguments, **environment):
    """A real process, in which `sys` and `am` are imported and this module can be. It ends with the block."""
    program = f"import sys\nimport atom_memory as am\n{dedent(code)}"
    folders = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    with subprocess.Popen(
        [sys.executable, "-u", "-c", program, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(folders), "PYTHONUTF8": "1", **environment},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, line=None):
    printed = process.communicate(line, timeout=120)[0]
    assert process.returncode == 0
    return printed.strip()


def run(code, *arguments, **environment):
    with python(code, *arguments, **environment) as process:
        return finish(process)


def race(processes):
    """Each process prints a line when it is ready and then waits for one, so that all start together."""
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    return [finish(process) for process in processes]
