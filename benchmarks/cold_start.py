"""Times a fresh process from before its first import of an engine to its first search result.

The search benchmark runs this with a job as JSON on stdin. Nothing heavy may be imported at the top of this file.
"""

from __future__ import annotations

import json
import sys
from importlib import import_module
from pathlib import Path
from time import perf_counter


def main() -> None:
    job = json.load(sys.stdin)
    start = perf_counter()
    vector = import_module("numpy").array(job["vector"], dtype="float32")
    engine = import_module(job["module"]).Engine(Path(job["folder"]), len(vector))
    found = engine.search(job["text"], vector, job["limit"])
    seconds = perf_counter() - start
    if not found:
        raise AssertionError("The first search found nothing.")
    print(seconds)


if __name__ == "__main__":
    main()
