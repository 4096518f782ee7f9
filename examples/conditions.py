"""Imports the example history, ties two claims to their conditions, and reads each with and without room for both."""

import sys
from pathlib import Path

import atom_memory as am
from atom_memory.importers import import_history

# The thread, the ids of the claim and of its condition, a question, and a budget that holds the two.
CASES = [
    ("ops", "4", "7", "Can we deploy on Fridays?", 75),
    ("総務", "2", "5", "出張でグリーン車に乗れますか", 100),
]

sys.stdout.reconfigure(encoding="utf-8")

with am.open() as memory:
    import_history(memory, Path(__file__).with_name("history.jsonl"))

    for thread, claim_id, condition_id, question, tokens in CASES:
        claim, condition = memory.list(am.Where(thread=thread, message_id=[claim_id, condition_id])).items
        claim = memory.revise(claim.ref, claim.text, links={"condition": am.Link(condition.ref, required=True)})

        print(f"{question} (tokens={tokens})")
        print(memory.read(question, tokens=tokens).text)

        # The claim alone would fit in this budget.
        tight = memory.read(question, tokens=tokens - 20)
        for omitted in tight.omitted:
            if omitted.ref == claim.ref:
                print(f"With tokens={tokens - 20} the claim is left out: the pair needs {omitted.tokens}.\n")
