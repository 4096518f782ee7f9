"""Measures how importing grows with its input, and its memory on one very large ChatGPT export. By words only.

    python -m benchmarks.importing --data DIR

The files are made up from LoCoMo's sentences. Growth is timed through the library, without the start of Python,
which would flatter it. The large export goes through the command line, and its peak memory is the whole process's.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import atom_memory as am
from atom_memory.importers import import_history
from benchmarks.corpus import sentences_of
from benchmarks.datasets import load_locomo
from benchmarks.import_files import WRITERS, messages
from benchmarks.report import print_environment, print_table

_LONG_ANSWER = 40  # sentences


def seconds_to_import(format: str, sentences: Sequence[str], count: int, scratch: Path | None) -> float:
    with TemporaryDirectory(dir=scratch) as files, TemporaryDirectory(dir=scratch) as store:
        path = WRITERS[format](Path(files), messages(sentences, count))
        start = perf_counter()
        with am.open(Path(store) / "memory.db", embedder=None) as memory:
            added = import_history(memory, path).added
        seconds = perf_counter() - start
    if added != count:
        raise AssertionError(f"{format} gave {added} of {count} messages.")
    return seconds


def print_growth(sentences: Sequence[str], count: int, scratch: Path | None) -> None:
    rows = []
    for format in WRITERS:
        seconds_to_import(format, sentences, 100, scratch)
        rounds = [[seconds_to_import(format, sentences, n, scratch) for n in (count, 10 * count)] for _ in range(3)]
        small, large = map(median, zip(*rounds, strict=True))
        rows.append([format, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}", f"{10 * count / large:,.0f}"])
    print_table(["Format", f"{count:,} messages, s", f"{10 * count:,}, s", "Ratio", "Messages a second"], rows)


def print_large_export(sentences: Sequence[str], megabytes: int, scratch: Path | None) -> None:
    with TemporaryDirectory(dir=scratch) as name:
        folder = Path(name)
        sample = WRITERS["ChatGPT"](folder, messages(sentences, 2000, _LONG_ANSWER)).stat().st_size
        path = WRITERS["ChatGPT"](folder, messages(sentences, 2020 * megabytes * 10**6 // sample, _LONG_ANSWER))
        command = [
            sys.executable,
            "-m",
            "atom_memory",
            "import",
            str(path),
            "--db",
            str(folder / "memory.db"),
            "--json",
        ]
        start = perf_counter()
        output = subprocess.check_output(command, env=os.environ | {"ATOM_MEMORY_EMBEDDER": "none"})
        seconds = perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        figures = [path.stat().st_size / 1e6, json.loads(output)["added"], seconds, peak / 1e6]
    print_table(["ChatGPT export, MB", "Messages", "Seconds", "Peak memory, MB"], [[f"{n:,.0f}" for n in figures]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds LoCoMo's locomo10.json")
    parser.add_argument("--messages", type=int, default=10_000, help="the smaller size; 0 skips (default: %(default)s)")
    parser.add_argument("--megabytes", type=int, default=1000, help="the large export; 0 skips (default: %(default)s)")
    parser.add_argument("--scratch", type=Path, help="a folder on disk for the files (default: the temporary folder)")
    args = parser.parse_args()
    print_environment("apsw", "ijson")
    sentences = sentences_of(load_locomo(args.data))
    # First, since a child's peak memory starts from its parent's.
    if args.megabytes:
        print_large_export(sentences, args.megabytes, args.scratch)
    if args.messages:
        print_growth(sentences, args.messages, args.scratch)


if __name__ == "__main__":
    main()
