"""Times what includes the real model: an import beside all-MiniLM-L6-v2 in float32, and a cold `atom-memory read`.

    python -m benchmarks.real_model --data DIR

MiniLM only embeds, on all cores, in batches of similar length. Atom Memory also stores and indexes.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import atom_memory as am
from benchmarks import engine_atom
from benchmarks.caching import CachingEmbedder
from benchmarks.corpus import build_corpus
from benchmarks.datasets import load_locomo
from benchmarks.report import print_environment, print_table

_MINILM = "Xenova/all-MiniLM-L6-v2"
_BATCH = 32
_ROUNDS = 3
# A child starts with its parent's peak, so the child reports its own.
_READ = """import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr))
from atom_memory.cli import main
main()"""


def minilm() -> Callable[[Sequence[str]], None]:
    tokenizer = Tokenizer.from_file(hf_hub_download(_MINILM, "tokenizer.json"))
    tokenizer.enable_padding()
    session = onnxruntime.InferenceSession(hf_hub_download(_MINILM, "onnx/model.onnx"))

    def embed(texts: Sequence[str]) -> None:
        ordered = sorted(texts, key=len)
        for start in range(0, len(ordered), _BATCH):
            encoded = tokenizer.encode_batch(ordered[start : start + _BATCH])
            ids, mask = np.array([e.ids for e in encoded]), np.array([e.attention_mask for e in encoded])
            session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})

    return embed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds LoCoMo's locomo10.json")
    chats = load_locomo(parser.parse_args().data)
    print_environment("onnxruntime")
    turns, theirs, model = [turn for chat in chats for turn in chat.turns], minilm(), am.LocalEmbedder()
    corpus = build_corpus(chats, CachingEmbedder(model), size=100_000, queries=5)
    model.embed(["load"], "query")
    rates, colds = [], []
    with TemporaryDirectory() as scratch:
        for n in range(_ROUNDS):
            start = perf_counter()
            with am.open(f"{scratch}/{n}.db") as memory:
                if memory.ingest([am.Message(t.text, author=t.author, time=t.time) for t in turns]).indexing != "ready":
                    raise AssertionError("The embedder has failed.")
            middle = perf_counter()
            theirs([f"{turn.author}: {turn.text}" for turn in turns])
            rates.append((len(turns) / (middle - start), len(turns) / (perf_counter() - middle)))
        engine_atom.build(Path(scratch), corpus, model.id)
        for query in corpus.queries:
            start = perf_counter()
            command = [sys.executable, "-c", _READ, "read", query, "--db", f"{scratch}/{engine_atom.FILE}"]
            kilobytes = int(subprocess.run(command, capture_output=True, check=True).stderr)
            colds.append((perf_counter() - start, kilobytes / 1000))
    (ours, other), (seconds, megabytes) = (map(median, zip(*runs, strict=True)) for runs in (rates, colds))
    rows = [
        ["Import with embedding, messages a second", f"{ours:,.0f}"],
        ["MiniLM in float32, embedding alone", f"{other:,.0f}"],
        ["Cold `atom-memory read` at 100,000", f"{seconds:.2f} s, {megabytes:.0f} MB"],
    ]
    print_table(["With the real model", "Median"], rows)


if __name__ == "__main__":
    main()
