"""Writes the stores that every later release must open. Run it once for each new format version, never again.

PYTHONPATH=tests python tests/stores/make.py
"""

import json
import re
import subprocess
from datetime import timedelta
from pathlib import Path

import cluster
import pytest
from helpers import MONDAY, WordEmbedder, sql
from scripted import Scripted
from team import Team, required, shrink_segments

import atom_memory as am
from atom_memory._db.schema import FORMAT_VERSION
from atom_memory.serialising import as_dict


def fill(team):
    human = team.human
    said = [
        "apples are ripe",
        "boats leave at 9?",
        "secret plans",
        "cellos " + "sound low. " * 80,
        "京都の会議は水曜です。",
    ]
    team.inbox.ingest(
        am.Message(
            text, id=str(n), author="Ann", author_id="u1", time=MONDAY, thread="talk", reply_to="0" if n else None
        )
        for n, text in enumerate(said)
    )
    human.purge(am.Where(thread="talk", message_id="2"))
    am.Writer(human, Scripted(), max_messages=3).run()
    team.inbox.ingest([am.Message("boats leave at 10", id="1", thread="talk", edited_at=MONDAY)])
    rule = human.write("An admin must approve.", metadata={"tags": ["rule", 1.5]}, idempotency_key="rule")
    claim = human.write("You can invite a guest.", links=required(rule))
    human.correct(claim.ref, "Only one guest a month.")
    team.generate("Guests need approval.", rule, claim)
    handbook = human.write("The handbook")
    human.write("Listed", links={"whole": handbook.ref, "part": am.Link(claim.ref, at="observed")})
    team.supersede(handbook, "The new handbook", composition=[am.Compose("whole", "part")], retain_for=timedelta(36500))
    human.retire(human.write("A draft").ref)
    human.ingest_blob(b"\x89PNG" + bytes(range(60)), "image/png")
    human.record_use(claim.ref, event_id="turn")
    team.join("other", "other").write("In another policy")
    return team.host.tokens.issue(am.Grant("reader", ["team"]))


def main():
    (folder := Path(__file__).with_name(str(FORMAT_VERSION))).mkdir()
    shrink_segments(pytest.MonkeyPatch(), 1000)
    with Team(folder / "store.sqlite", embedder=WordEmbedder(dimensions=8)) as team, cluster.running() as server:
        expected = {"token": fill(team)}
        for state in ("active", "stale", "retired", "superseded"):
            atoms = team.human.list(state=state).items
            expected[state] = [[as_dict(old) for old in team.human.revisions(atom.ref)] for atom in atoms]
        team.human.export(folder / "export.jsonl")
        team.host.copy_to(server.url)
        dump = subprocess.check_output([cluster.programs() / "pg_dump", "--inserts", "-O", server.url], text=True)
    (folder / "postgres.sql").write_text(re.sub(r"(?m)^(--|\\).*\n|^\n", "", dump), "utf-8")
    (folder / "expected.json").write_text(json.dumps(expected, ensure_ascii=False, default=str) + "\n", "utf-8")
    sql(folder / "store.sqlite", "VACUUM")


if __name__ == "__main__":
    main()
