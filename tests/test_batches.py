"""`write_batch`: local links, all or nothing, and idempotency keys."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import INVENTED_REF, MONDAY, ordered, write_all

import atom_memory as am


def test_local_links_resolve_forwards_backwards_and_in_cycles(memory):
    atoms = memory.write_batch(
        [
            am.Create("a", id="a", links={"forwards": am.Local("b", required=True), "itself": am.Local("a")}),
            am.Create("b", id="b", links={"backwards": am.Local("a", at="observed")}),
        ]
    ).changes
    a, b = atoms["a"], atoms["b"]
    assert a.links == (am.AtomLink("forwards", b.ref, required=True), am.AtomLink("itself", a.ref))
    assert b.links == (am.AtomLink("backwards", a.ref, at="observed"),)
    assert memory.list().items == [a, b]


def test_an_observed_local_link_pins_the_revision_that_the_batch_makes(memory):
    old = memory.write("one")
    note = am.Create("note", links={"saw": am.Local("edit", at="observed")})
    atoms = memory.write_batch([note, am.Revise(old.ref, "two", id="edit")]).changes
    memory.revise(atoms["edit"].ref, "three")
    assert ordered(memory.inspect(atoms["0"].ref)) == ["two"]


BAD_CHANGES = {
    "blank text": (lambda old, new: am.Create(" "), am.InvalidInput),
    "not a change": (lambda old, new: "text", am.InvalidInput),
    "repeated id": (lambda old, new: am.Create("x", id="good"), am.InvalidInput),
    "unknown local": (lambda old, new: am.Create("x", links={"to": am.Local("nobody")}), am.InvalidInput),
    "unknown target": (lambda old, new: am.Create("x", links={"to": INVENTED_REF}), am.NotFound),
    "unknown atom": (lambda old, new: am.Retire(INVENTED_REF), am.NotFound),
    "old revision": (lambda old, new: am.Revise(old.ref, "x"), am.RevisionConflict),
    "second revision": (lambda old, new: am.Revise(new.ref, "x"), am.InvalidInput),
    "revised and retired": (lambda old, new: am.Retire(new.ref), am.InvalidInput),
}


@pytest.mark.parametrize(("bad", "error"), BAD_CHANGES.values(), ids=BAD_CHANGES)
def test_one_bad_change_stores_nothing_and_leaves_the_key_unused(memory, bad, error):
    old, other = write_all(memory, ["old", "other"])
    head = memory.revise(old.ref, "head")
    good = [am.Create("fresh", id="good"), am.Revise(other.ref, "fresh")]
    with pytest.raises(error):
        memory.write_batch([*good, bad(old, other)], idempotency_key="key")
    assert (memory.list().items, memory.search("fresh").items) == ([head, other], [])
    assert not memory.write_batch(good, idempotency_key="key").repeated


def test_an_empty_batch_changes_nothing(memory):
    assert memory.write_batch([]).changes == {}
    assert memory.status()[0].revisions == 0


def test_a_reader_never_sees_part_of_a_batch(memory):
    with ThreadPoolExecutor(2) as pool:
        writes = [pool.submit(write_all, memory, [f"triplet {n}"] * 3) for n in range(40)]
        while not all(write.done() for write in writes):
            assert len(memory.search("triplet", limit=200).items) % 3 == 0
    assert len(memory.search("triplet", limit=200).items) == sum(len(write.result()) for write in writes) == 120


def test_a_repeated_key_returns_the_first_result(open_memory, clock):
    memory = open_memory()
    changes = [am.Create("a", id="a", metadata={"x": 1, "y": 2}), am.Create("b", links={"to": am.Local("a")})]
    first = memory.write_batch(changes, idempotency_key="key")
    clock.advance()
    changes[0] = am.Create("a", id="a", metadata={"y": 2, "x": 1})
    again = memory.write_batch(changes, idempotency_key="key")
    assert (first.repeated, again.repeated) == (False, True)
    assert (again.changes, again.operation_id) == (first.changes, first.operation_id)
    assert memory.status()[0].revisions == 2


def test_a_key_survives_a_restart(shared):
    outcomes = []
    for _ in range(2):
        with am.open(shared, embedder=None) as memory:
            outcomes.append(memory.write_batch([am.Create("once")], idempotency_key="key"))
    assert outcomes[1].repeated and outcomes[1].changes == outcomes[0].changes


@pytest.mark.parametrize(
    "other",
    [
        [],
        [am.Create("other")],
        [am.Create("text"), am.Create("text")],
        [am.Create("text", id="named")],
        [am.Create("text", author="Ann")],
        [am.Create("text", time=MONDAY)],
        [am.Create("text", metadata={"a": 1})],
        [am.Create("text", links={"to": INVENTED_REF})],
    ],
)
def test_a_key_with_other_content_conflicts(memory, other):
    first = memory.write("text", idempotency_key="key")
    with pytest.raises(am.IdempotencyConflict):
        memory.write_batch(other, idempotency_key="key")
    assert memory.list().items == [first]


def test_a_key_is_checked_before_revision_conflicts(memory):
    one = memory.write("one")
    two = memory.revise(one.ref, "two", idempotency_key="edit")
    gone = memory.retire(two.ref, idempotency_key="retire")
    assert memory.revise(one.ref, "two", idempotency_key="edit") == two
    assert memory.retire(two.ref, idempotency_key="retire") == gone
    with pytest.raises(am.IdempotencyConflict):
        memory.revise(one.ref, "other", idempotency_key="edit")


def test_keys_are_per_policy_and_subject(target):
    with am.MemoryHost(target, embedder=None) as host:
        for subject, policy in (("ann", "a"), ("ann", "b"), ("bo", "a")):
            memory = host.connect(am.Grant(subject, [policy], [policy]), write_policy=policy)
            assert not memory.write_batch([am.Create(subject + policy)], idempotency_key="key").repeated


def test_threads_that_share_a_key_write_once(memory):
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(lambda _: memory.write_batch([am.Create("once")], idempotency_key="key"), range(8)))
    assert [outcome.repeated for outcome in outcomes].count(False) == 1
    assert [[outcome.changes["0"]] for outcome in outcomes] == [memory.list().items] * 8


LIMITS = am.Limits(text_bytes=6, metadata_bytes=9, query_bytes=6, message_bytes=6, links=2, batch=2, page=2)
SIZED = {
    "text": lambda memory, extra: memory.write("猫猫" + "x" * extra),
    "metadata": lambda memory, extra: memory.write("x", metadata={"a": "x" * (1 + extra)}),
    "query": lambda memory, extra: memory.search("猫猫" + "x" * extra, limit=1),
    "message": lambda memory, extra: memory.ingest([am.Message("猫猫" + "x" * extra)]),
    "links": lambda memory, extra: memory.write("x", links={"to": [memory.write("y").ref] * (2 + extra)}),
    "batch": lambda memory, extra: write_all(memory, ["x"] * (2 + extra)),
    "page": lambda memory, extra: memory.list(limit=2 + extra),
}


@pytest.mark.parametrize("call", SIZED.values(), ids=SIZED)
def test_a_limit_admits_its_value_and_refuses_one_more(open_memory, call):
    memory = open_memory(limits=LIMITS)
    call(memory, 0)
    with pytest.raises(am.LimitExceeded):
        call(memory, 1)
