"""Atoms, their links, and walking them with `inspect`."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import ordered, pages, tries, write_all
from hypothesis import given, settings
from hypothesis import strategies as st

import atom_memory as am


def links_of(atom):
    return [(link.role, link.ref) for link in atom.links]


def via_of(neighbor):
    return [(via.role, via.direction) for via in neighbor.via]


def test_links_keep_their_order_and_repeats(memory):
    flour, water = write_all(memory, ["flour", "water"])
    steps = [("add", water.ref), ("sift", flour.ref), ("add", water.ref), ("add", flour.ref)]
    recipe = memory.write("dough", links=steps)
    assert links_of(recipe) == links_of(memory.inspect(recipe.ref).atom) == steps


def test_swapping_two_roles_gives_a_different_relation(memory):
    ann, bo = write_all(memory, ["Ann", "Bo"])
    one = memory.write("a loan", links={"lender": ann.ref, "borrower": bo.ref})
    other = memory.write("a loan", links={"lender": bo.ref, "borrower": ann.ref})
    assert [n.atom for n in memory.inspect(ann.ref, roles="lender").neighbors] == [one]
    assert [n.atom for n in memory.inspect(ann.ref, roles="borrower").neighbors] == [other]


def test_one_role_may_have_several_targets(memory):
    ann, bo = write_all(memory, ["Ann", "Bo"])
    club = memory.write("club", links={"member": [bo.ref, am.Link(ann.ref, required=True)]})
    assert club.links == (am.AtomLink("member", bo.ref), am.AtomLink("member", ann.ref, required=True))


def test_an_atoms_links_can_be_passed_to_another_write(memory):
    rule = memory.write("rule")
    first = memory.write("first", links={"condition": am.Link(rule.ref, required=True, at="observed")})
    assert memory.write("second", links=first.links).links == first.links


def test_sharing_a_rule_takes_one_new_atom_and_revises_nothing(memory):
    rule, invite, share = write_all(memory, ["Ask an admin.", "Inviting", "Sharing"])
    first = memory.write("applies", links={"rule": rule.ref, "procedure": invite.ref})
    memory.write("applies too", links={"rule": rule.ref, "procedure": share.ref})
    assert [memory.revisions(atom.ref) for atom in (rule, invite, share, first)] == [[rule], [invite], [share], [first]]
    assert memory.status()[0].revisions == 5
    assert ordered(memory.inspect(share.ref, depth=2)) == ["applies too", "Ask an admin."]


def test_a_logical_link_follows_a_revision_and_an_observed_one_does_not(memory):
    old = memory.write("Ten seats.")
    logical = memory.write("logical", links={"about": old.ref})
    observed = memory.write("observed", links={"about": am.Link(old.ref, at="observed")})
    new = memory.revise(old.ref, "Twelve seats.")
    for atom, target in ((logical, new), (observed, old)):
        seen = memory.inspect(atom.ref)
        assert (links_of(seen.atom), ordered(seen)) == ([("about", target.ref)], [target.text])


def test_inspect_follows_links_in_both_directions(memory):
    below = memory.write("below")
    middle = memory.write("middle", links={"on": below.ref})
    memory.write("above", links={"on": middle.ref})
    assert ordered(memory.inspect(middle.ref)) == ["below", "above"]
    assert ordered(memory.inspect(middle.ref, direction="out")) == ["below"]
    assert ordered(memory.inspect(middle.ref, direction="in")) == ["above"]


def test_a_neighbour_appears_once_with_every_role_and_direction(memory):
    one = memory.write("one")
    two = memory.write("two", links=[("likes", one.ref), ("owes", one.ref), ("likes", one.ref)])
    one = memory.revise(one.ref, "one", links={"trusts": two.ref})
    [neighbor] = memory.inspect(one.ref).neighbors
    assert sorted(via_of(neighbor)) == [("likes", "in"), ("owes", "in"), ("trusts", "out")]
    assert {via.ref for via in neighbor.via} == {one.ref}
    assert via_of(memory.inspect(one.ref, roles=["owes"]).neighbors[0]) == [("owes", "in")]


def test_a_dropped_or_retired_link_no_longer_leads_back(memory):
    topic = memory.write("topic")
    dropped, retired, _ = write_all(memory, ["dropped", "retired", "kept"], links={"about": topic.ref})
    memory.revise(dropped.ref, "dropped", links={})
    memory.retire(retired.ref)
    assert ordered(memory.inspect(topic.ref)) == ["kept"]


@pytest.mark.parametrize("nothing", [{"limit": 0}, {"depth": 0}])
def test_inspect_can_give_the_root_alone(memory, nothing):
    root = memory.write("root", links={"to": memory.write("other").ref})
    seen = memory.inspect(root.ref, **nothing)
    assert (seen.atom, seen.neighbors, seen.cursor) == (root, [], None)


def test_a_cycle_ends_at_any_depth(memory):
    ring = [am.Create(f"ring {n}", id=str(n), links={"next": am.Local(str((n + 1) % 5))}) for n in range(5)]
    start = memory.write_batch(ring).changes["0"]
    assert ordered(memory.inspect(start.ref, depth=2, direction="out")) == ["ring 1", "ring 2"]
    assert [n.depth for n in memory.inspect(start.ref, depth=10**9).neighbors] == [1, 1, 2, 2]


@settings(max_examples=tries(60), deadline=None)
@given(
    st.lists(st.lists(st.integers(0, 7), max_size=4), min_size=8, max_size=8),
    st.integers(1, 4),
    st.integers(1, 4),
    st.sampled_from(["in", "out", "both"]),
)
def test_the_pages_of_any_graph_hold_each_atom_once_at_its_distance(targets, depth, limit, direction):
    edges = {(source, target) for source, some in enumerate(targets) for target in some}
    back = {(target, source) for source, target in edges}
    edges = {"out": edges, "in": back, "both": edges | back}[direction]
    distances = {0: 0}
    for distance in range(1, depth + 1):
        distances = {far: distance for near, far in edges if near in distances} | distances
    graph = [am.Create(str(n), id=str(n), links={"to": [am.Local(str(t)) for t in to]}) for n, to in enumerate(targets)]
    with am.open(embedder=None) as memory:
        root = memory.write_batch(graph).changes["0"]
        walk = pages(memory.inspect, root.ref, depth=depth, limit=limit, direction=direction)
        found = [(int(neighbor.atom.text), neighbor.depth) for page in walk for neighbor in page.neighbors]
    assert sorted([(0, 0), *found]) == sorted(distances.items())


def test_a_hub_with_up_to_fifty_thousand_links_is_paged_and_searched_within_the_limits(shared):
    with am.open(shared, embedder=None) as memory:
        hub = memory.write("The hub.")
        spokes = write_all(memory, [f"spoke {n}" for n in range(tries(50_000))], links={"in": hub.ref})
        assert ordered(memory.inspect(hub.ref, depth=3, limit=2)) == ["spoke 0", "spoke 1"]
        assert ordered(memory.inspect(spokes[0].ref, depth=3, limit=3)) == ["The hub.", "spoke 1", "spoke 2"]
        walk = pages(memory.inspect, hub.ref, limit=9_999)
        assert [text for page in walk for text in ordered(page)] == [spoke.text for spoke in spokes]
        assert ordered(memory.search("hub", limit=5))[0] == "The hub."
        assert ordered(memory.search("spoke 4711"))[0] == "spoke 4711"
        recall = memory.read("hub", tokens=100)
        assert hub.ref in recall.refs and recall.token_count <= 100


PAGED = {
    "inspect": lambda memory, hub, **paging: memory.inspect(hub.ref, direction="in", **paging),
    "inspect deep": lambda memory, hub, **paging: memory.inspect(hub.ref, depth=3, **paging),
    "search": lambda memory, hub, **paging: memory.search("spoke", depth=0, **paging),
    "list": lambda memory, hub, **paging: memory.list(am.Where(text="spoke"), **paging),
}


@pytest.mark.parametrize("call", PAGED.values(), ids=PAGED)
def test_paging_neither_repeats_nor_skips_while_another_thread_writes(memory, call):
    hub = memory.write("hub")
    spokes = write_all(memory, [f"spoke {n}" for n in range(30)], links={"in": hub.ref})
    untouched = list(spokes)

    def meddle():
        revised, retired = untouched.pop(), untouched.pop(len(untouched) // 2)
        late = am.Create("spoke", links={"in": hub.ref})
        memory.write_batch([late, am.Revise(revised.ref, "spoke spoke"), am.Retire(retired.ref)])

    found, writes = [], []
    with ThreadPoolExecutor(1) as other:
        for page in pages(call, memory, hub, limit=4):
            found += ordered(page)
            other.submit(meddle).result()
            writes.append(other.submit(memory.write, "spoke", links={"in": hub.ref}))
    assert all(write.result() for write in writes)
    assert sorted(found) == sorted(spoke.text for spoke in spokes)


def test_a_cursor_continues_only_its_own_query(memory):
    hub = memory.write("hub")
    spoke, *_ = write_all(memory, ["spoke one", "spoke two", "spoke three"], links={"in": hub.ref})
    calls = [
        lambda **paging: memory.inspect(hub.ref, **paging),
        lambda **paging: memory.inspect(hub.ref, depth=2, **paging),
        lambda **paging: memory.inspect(spoke.ref, depth=2, **paging),
        lambda **paging: memory.search("spoke", **paging),
        lambda **paging: memory.search("spoke two", **paging),
        lambda **paging: memory.search("spoke", where=am.Where(text="spoke"), **paging),
        lambda **paging: memory.list(**paging),
        lambda **paging: memory.list(am.Where(text="spoke"), **paging),
    ]
    for call in calls:
        cursor = call(limit=1).cursor
        assert ordered(call(cursor=cursor))
        for other in calls:
            if other is not call:
                with pytest.raises(am.CursorExpired):
                    other(cursor=cursor)
        for damaged in ("", cursor[:-6], cursor[::-1], "カーソル"):
            with pytest.raises(am.CursorExpired):
                call(cursor=damaged)


def test_the_same_text_written_twice_is_two_atoms(memory):
    first, second = memory.write("echo"), memory.write("echo")
    assert first.ref != second.ref
    assert {atom.ref for atom in memory.search("echo").items} == {first.ref, second.ref}


@pytest.mark.parametrize(
    "text",
    ["  padded \r\n", "\ufeffmark", "e\u0301 é", "ﾈｺ Ｋ９", "007", "'); DROP TABLE x;--", "👩‍👧\x1b[0m"],
    ids=ascii,
)
def test_text_comes_back_exactly_as_written(memory, text):
    ref = memory.write(text, author=text, thread=text, metadata={text: text}).ref
    for atom in (memory.inspect(ref).atom, *memory.list().items, *memory.search(text).items):
        assert (atom.text, atom.author, atom.thread, atom.metadata) == (text, text, text, {text: text})


@pytest.mark.parametrize("text", ["a\0b", "a\ud800b", "", " \n\u3000"], ids=ascii)
def test_a_nul_a_lone_surrogate_or_no_text_is_refused(memory, text):
    atom = memory.write("fine")
    for call in (memory.write, lambda text: memory.revise(atom.ref, text), lambda text: memory.correct(atom.ref, text)):
        with pytest.raises(am.InvalidInput):
            call(text)
    assert memory.list().items == [atom]
