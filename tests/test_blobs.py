from itertools import pairwise

import pytest
from team import team_fixture  # noqa: F401

import atom_memory as am

MIXED = "aé猫🙂\n"


def excerpts(memory, ref, offsets):
    return [memory.inspect(ref, range=span, limit=0).content for span in pairwise(offsets)]


@pytest.mark.parametrize("step", [1, 2, 3, 5, 64])
def test_ranges_of_a_text_blob_split_no_character_and_join_to_the_original(memory, step):
    data = (MIXED * 4).encode()
    pieces = excerpts(memory, memory.ingest_blob(data, "text/plain").ref, range(0, len(data) + step, step))
    assert "".join(piece.text for piece in pieces) == MIXED * 4
    assert all(piece.text.encode() == piece.data == data[piece.start : piece.end] for piece in pieces)
    assert {piece.size for piece in pieces} == {len(data)}


def test_ranges_of_a_large_blob_join_across_its_stored_chunks(memory):
    text = MIXED * 60_000
    blob = memory.ingest_blob(text.encode(), "text/markdown; charset=utf-8")
    offsets = [0, 100_001, *range((256 << 10) - 4, (256 << 10) + 5), 600_000, 10**9]
    assert "".join(piece.text for piece in excerpts(memory, blob.ref, offsets)) == text
    assert len(blob.text) < 1000


def test_a_binary_blob_is_read_byte_for_byte_and_found_by_its_description(memory):
    data = bytes(range(256))
    blob = memory.ingest_blob(data, "image/png", text="A floor plan.")
    [piece] = excerpts(memory, blob.ref, [130, 140])
    assert (piece.data, piece.text) == (data[130:140], None)
    assert [atom.media_type for atom in memory.search("floor").items] == ["image/png"]


def test_a_text_blob_must_be_utf8(memory):
    with pytest.raises(am.InvalidInput, match="UTF-8"):
        memory.ingest_blob("猫".encode("shift_jis"), "text/plain")


@pytest.mark.parametrize("span", [(-1, 2), (3, 2), (1,), "ab"])
def test_a_range_that_is_no_span_is_refused(memory, span):
    with pytest.raises(am.InvalidInput):
        memory.inspect(memory.ingest_blob(b"abcdef", "text/plain").ref, range=span)


def test_a_citation_of_a_blob_counts_in_its_bytes(team):
    blob = team.inbox.ingest_blob(("猫" * 2000).encode(), "text/plain")
    cite = am.Cite(blob.ref, 5997, 6000)
    assert team.agent.write("猫", sources=[cite], input=team.saw(blob)).sources == (cite,)
    for span in ((5998, 6000), (5997, 6003)):
        with pytest.raises(am.InvalidInput):
            team.agent.write("猫", sources=[am.Cite(blob.ref, *span)], input=team.saw(blob))
