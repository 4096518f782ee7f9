"""Measures what required links buy: how often a claim reaches the model without its condition.

    python -m benchmarks.conditions --data DIR

Made-up rules are stored among a LoCoMo chat's messages. Each has a condition that was added days later, in other
words. Plain top-k is `search` without links, cut at the budget; `read` has the same store and the same budget.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path

import atom_memory as am
from benchmarks.caching import CachingEmbedder
from benchmarks.datasets import load_locomo
from benchmarks.recall import quarter_bytes, stored
from benchmarks.report import print_environment, print_table

# A question, the claim that answers it, and its condition. Model-written. Half repeat a word of their claim.
RULES = [
    ("Can we deploy on Fridays?", "You can deploy on Fridays now.", "The on-call engineer has to agree first."),
    ("Are taxis refunded?", "Taxis home are refunded.", "Only for taxis after ten at night."),
    ("May I bring my dog?", "Dogs are welcome in the office.", "That holds as long as Priya is away."),
    ("Can I work from abroad?", "Working from abroad is fine.", "Stay abroad for thirty days at most."),
    ("Is parking free?", "Parking behind the building is free.", "You need the yellow badge from reception."),
    ("Can I buy a monitor?", "Everyone may order a second monitor.", "A monitor over 400 euros needs sign-off."),
    ("Can customers get a refund?", "We refund customers without questions.", "Unless the seal has been broken."),
    ("Can I take ibuprofen?", "Ibuprofen is fine for the knee.", "No ibuprofen while on the blood thinner."),
    ("Can I skip code review?", "Typo fixes can skip review.", "Never under the billing folder, though."),
    ("May guests use the wifi?", "Guests may use the wifi.", "Guests must sign the visitor book first."),
    ("グリーン車に乗れますか", "出張ではグリーン車を使えます。", "片道三時間を超える場合に限ります。"),
    ("在宅勤務はできますか", "在宅勤務は週三日まで可能です。", "在宅の日は前日までに上長へ連絡が必要です。"),
    ("本を経費で買えますか", "技術書は経費で購入できます。", "読み終えたら共有の棚に置くことが条件です。"),
    ("会議室で飲食していいですか", "会議室での飲食は自由です。", "来客がある会議室では控えてください。"),
    ("副業はできますか", "副業は認められています。", "競合する会社の仕事は除きます。"),
    ("社用車を借りられますか", "社用車は誰でも借りられます。", "社用車の講習を受けた人に限ります。"),
]


def top_k(memory: am.Memory, question: str, tokens: int) -> Sequence[am.Atom]:
    atoms = memory.search(question, limit=50, depth=0).items
    costs = accumulate(quarter_bytes(atom.text) for atom in atoms)
    return [atom for atom, cost in zip(atoms, costs, strict=True) if cost <= tokens]


def read(memory: am.Memory, question: str, tokens: int) -> Sequence[am.Atom]:
    return memory.read(question, tokens=tokens).items


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds LoCoMo's locomo10.json")
    chat = load_locomo(parser.parse_args().data)[0]
    print_environment("onnxruntime")
    day, rows = datetime(2023, 6, 1, tzinfo=UTC), []
    with stored(chat, embedder=CachingEmbedder(am.LocalEmbedder())) as memory:
        conditions = {}
        for _, claim, condition in RULES:
            required = memory.write(condition, time=day + timedelta(days=3)).ref
            conditions[memory.write(claim, time=day, links={"condition": am.Link(required, True)}).ref] = required
        for tokens in (50, 100, 300):
            rows.append([str(tokens)])
            for retrieve in (top_k, read):
                results = [{atom.ref for atom in retrieve(memory, question, tokens)} for question, _, _ in RULES]
                found = [(claim, refs) for claim, refs in zip(conditions, results, strict=True) if claim in refs]
                bare = sum(conditions[claim] not in refs for claim, refs in found)
                rows[-1].append(f"{bare} of {len(found)} ({bare / max(len(found), 1):.0%})")
    print_table([f"Tokens, for {len(RULES)} questions", "Top-k: answers without their condition", "`read`"], rows)


if __name__ == "__main__":
    main()
