"""A host with a human, an input adapter and an agent on one policy, and the steps that lineage tests repeat."""

from datetime import UTC, datetime
from hashlib import shake_128

import numpy as np
import pytest

import atom_memory as am
from atom_memory._index import segments, upkeep


class Team:
    def __init__(self, target, **options):
        self.now = datetime(2025, 3, 3, 9, tzinfo=UTC)
        self.host = am.MemoryHost(target, **{"embedder": None, "clock": lambda: self.now, **options})
        self.human = self.join("ann")
        self.inbox = self.join("inbox", actor="input-adapter")
        self.agent = self.join("bot", actor="agent")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.host.close()

    def join(self, subject, policy="team", *, read=None, **binding):
        grant = am.Grant(subject, read or [policy], [policy], can_ingest_source=True, can_purge=True)
        return self.host.connect(grant, write_policy=policy, **binding)

    def saw(self, *atoms, **observing):
        """The agent's token over exactly these revisions."""
        return self.agent.observe([self.agent.inspect(atom.ref, limit=0).receipt for atom in atoms], **observing)

    def generate(self, text, *inputs, basis="current", cite=None, **content):
        """Cites every input unless `cite` names fewer."""
        cited = refs(inputs if cite is None else cite)
        return self.agent.write(text, sources=cited, input=self.saw(*inputs, basis=basis), **content)

    def latest(self, atom):
        return self.human.inspect(atom.ref, version="latest", limit=0).atom

    def states(self, *atoms):
        return [self.latest(atom).state for atom in atoms]

    def supersede(self, old, text, **retention):
        with self.human.edit() as draft:
            new = draft.write(text)
            draft.supersede(old.ref, new.ref, **retention)
        return new


@pytest.fixture(name="team")
def team_fixture(target):
    with Team(target) as team:
        yield team


class NoiseEmbedder:
    """Gives each text its own vector, unrelated to all others. `meanwhile` runs once, during the next call."""

    id = "noise"
    dimensions = 32
    meanwhile = None

    def embed(self, texts, purpose):
        meanwhile, self.meanwhile = self.meanwhile, None
        if meanwhile is not None:
            meanwhile()
        noise = b"".join(shake_128(text.encode()).digest(self.dimensions) for text in texts)
        return np.frombuffer(noise, np.int8).reshape(len(texts), -1).astype(np.float32)


def shrink_segments(monkeypatch, weight):
    """Lets a small store save segments."""
    for module in (segments, upkeep):
        monkeypatch.setattr(module, "SEGMENT_WEIGHT", weight)


def refs(atoms):
    return [atom.ref for atom in atoms]


def texts(result):
    """Of a page, a recall or an inspection's neighbours."""
    atoms = [neighbor.atom for neighbor in result.neighbors] if isinstance(result, am.Inspection) else result.items
    return {atom.text for atom in atoms}


def required(atom, **link):
    return {"condition": am.Link(atom.ref, required=True, **link)}
