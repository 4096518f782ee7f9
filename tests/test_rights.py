"""Policies, grants and revocation."""

import pytest
from helpers import INVENTED_REF, MONDAY, ordered, pages, write_all
from team import texts

import atom_memory as am


@pytest.fixture
def host(target, clock):
    with am.MemoryHost(target, embedder=None, clock=clock) as host:
        yield host


def reader(host, *policies):
    return host.connect(am.Grant("reader", read=policies))


def test_a_reader_sees_only_its_policies_before_any_limit(host):
    mine = host.operate("mine").write("A long and rambling remark that mentions tea only once.")
    write_all(host.operate("theirs"), ["tea"] * 300)
    memory = reader(host, "mine")
    for result in (memory.search("tea", limit=1), memory.read("tea", tokens=50), memory.list(limit=1)):
        assert result.items == [mine]
    assert memory.search("tea", where=am.Where(policy="theirs")).items == []
    assert [status.policy for status in memory.status()] == ["mine"]


def test_a_policy_name_matches_only_itself(host):
    names = ["a_b", "axb", "%", "*", "a/b", "a", "A", "a ", "a/b/c", "1", "01", "1.0", '"', "é", "e\u0301"]
    for name in names:
        host.operate(name).write(f"note <{name}>")
    for name in names:
        for memory in (reader(host, name), reader(host, name, "unused")):
            assert ordered(memory.search("note")) == ordered(memory.list()) == [f"note <{name}>"]


def test_one_policys_words_never_affect_anothers_scores(host):
    memory = host.operate("mine")
    write_all(memory, ["green tea", "green door", "black tea with milk"])
    before = [(atom.ref, atom.score) for atom in memory.search("green tea").items]
    write_all(host.operate("theirs"), ["tea"] * 50, author="Green")
    assert reader(host, "mine", "theirs").search("green tea").items
    assert [(atom.ref, atom.score) for atom in memory.search("green tea").items] == before


def test_several_policies_are_ranked_together_and_named_in_the_context(host):
    host.operate("home").write("Green tea.")
    host.operate("work").write("Tea is in the second cupboard.")
    memory = reader(host, "work", "home", "unused")
    assert [atom.policy for atom in memory.search("green tea").items] == ["home", "work"]
    assert memory.read("tea").text.splitlines()[::2] == ["# 2025-03-03 (home)", "# 2025-03-03 (work)"]


@pytest.mark.parametrize("limit", [1, 2, 3, 4])
def test_pages_cross_policies_without_repeating_or_skipping(host, limit):
    notes = [atom.text for name in "ac" for atom in write_all(host.operate(name), [f"tea {name}{n}" for n in range(3)])]
    memory = reader(host, "a", "b", "c", "d")
    for paged in (pages(memory.list, limit=limit), pages(memory.search, "tea", limit=limit)):
        assert sorted(text for page in paged for text in ordered(page)) == notes


def test_a_connection_can_narrow_its_grant_but_not_widen_it(host):
    for name in "abc":
        host.operate(name).write(f"note {name}")
    grant = am.Grant("ann", read=["a", "b"])
    assert texts(host.connect(grant, read_policies=["b"]).search("note")) == {"note b"}
    with pytest.raises(am.AccessDenied):
        host.connect(grant, read_policies=["b", "c"]).search("note")


BY_REF = {
    "inspect": lambda memory, ref: memory.inspect(ref),
    "latest": lambda memory, ref: memory.inspect(ref, version="latest"),
    "get": lambda memory, ref: memory.get(ref),
    "revisions": lambda memory, ref: memory.revisions(ref),
    "sources": lambda memory, ref: memory.sources(ref),
    "revise": lambda memory, ref: memory.revise(ref, "text"),
    "retire": lambda memory, ref: memory.retire(ref),
    "correct": lambda memory, ref: memory.correct(ref, "text"),
    "link": lambda memory, ref: memory.write("text", links={"to": ref}),
    "record_use": lambda memory, ref: memory.record_use(ref, event_id="event"),
}


@pytest.mark.parametrize("call", BY_REF.values(), ids=BY_REF)
def test_an_invented_ref_and_one_of_another_policy_are_not_found_alike(host, call):
    memory = host.operate("mine")
    mine, theirs = memory.write("mine"), host.operate("theirs").write("theirs")
    messages = set()
    for ref in (theirs.ref, INVENTED_REF, f"{mine.ref[:-6]}{theirs.ref[-6:]}", f"{mine.ref}\n", "", "参照\0\ud800"):
        with pytest.raises(am.NotFound) as caught:
            call(memory, ref)
        messages.add(str(caught.value))
    assert len(messages) == 1


@pytest.mark.parametrize("change", ["revise", "retire", "correct", "link"])
def test_an_atom_of_a_policy_that_is_only_read_cannot_be_changed_or_linked(host, change):
    theirs = host.operate("theirs").write("theirs")
    memory = host.connect(am.Grant("ann", ["mine", "theirs"], ["mine"]), write_policy="mine")
    with pytest.raises(am.NotFound):
        BY_REF[change](memory, theirs.ref)
    assert memory.list().items == [theirs]


@pytest.mark.parametrize("write_policy", [None, "team"])
def test_writing_needs_a_write_policy_and_the_right_to_it(host, write_policy):
    memory = host.connect(am.Grant("ann", ["team"], ["other"], can_ingest_source=True), write_policy=write_policy)
    with pytest.raises(am.AccessDenied):
        memory.write("text")
    with pytest.raises(am.AccessDenied):
        memory.ingest([am.Message("text")])
    assert host.policies() == []


def test_a_grant_to_write_only_shows_no_atom(host):
    memory = host.connect(am.Grant("ann", write=["box"]), write_policy="box")
    ref = memory.write("dropped in").ref
    for call in (*BY_REF.values(), lambda memory, _: memory.search("dropped")):
        with pytest.raises(am.AccessDenied):
            call(memory, ref)


def test_ingesting_and_input_adapters_need_the_source_right_and_a_humans_write_does_not(host):
    grant = am.Grant("ann", ["team"], ["team"])
    human, adapter = (host.connect(grant, write_policy="team", actor=actor) for actor in ("human", "input-adapter"))
    with pytest.raises(am.AccessDenied, match="can_ingest_source"):
        human.ingest([am.Message("text")])
    with pytest.raises(am.AccessDenied, match="can_ingest_source"):
        adapter.write("text")
    atom = human.write("text")
    assert (atom.origin, atom.producer) == ("source", "ann")


def test_after_revocation_every_call_is_denied(host):
    auth = host.authority.issue("ann", read=["team"], write=["team"], can_ingest_source=True, can_purge=True)
    memory = host.connect(auth, write_policy="team")
    old = memory.write("tea", idempotency_key="key")
    write_all(memory, ["tea", "tea"], links={"to": memory.revise(old.ref, "more tea").ref})
    searched, listed, inspected = memory.search("tea", limit=1), memory.list(limit=1), memory.inspect(old.ref, limit=1)
    host.authority.revoke(auth)
    for call in (
        *(lambda call=call: call(memory, old.ref) for call in BY_REF.values()),
        lambda: host.connect(auth),
        lambda: memory.search("tea", cursor=searched.cursor),
        lambda: memory.list(cursor=listed.cursor),
        lambda: memory.inspect(old.ref, cursor=inspected.cursor),
        lambda: memory.search("tea", as_of=MONDAY),
        lambda: memory.read("tea"),
        lambda: memory.write("tea", idempotency_key="key"),
        lambda: memory.write_batch([]),
        lambda: memory.ingest([]),
        lambda: memory.ingest_blob(b"tea", "text/plain"),
        lambda: memory.observe([searched.receipt]),
        lambda: list(memory.export_lines()),
        memory.status,
        memory.update_index,
        memory.flush,
    ):
        with pytest.raises(am.AccessDenied):
            call()
    assert len(host.operate("team").list().items) == 3


def test_an_authority_is_asked_at_every_call_and_a_cursor_grants_nothing(target):
    class Directory:
        policies = ("a", "b")

        def resolve(self, auth):
            return am.Grant(auth, read=self.policies)

    directory = Directory()
    with am.MemoryHost(target, embedder=None, authority=directory) as host:
        host.operate("a").write("note a")
        secret = host.operate("b").write("note b")
        memory = host.connect("ann")
        cursor = memory.list(limit=1).cursor
        directory.policies = ("a",)
        assert ordered(memory.search("note")) == ["note a"]
        with pytest.raises(am.CursorExpired):
            memory.list(cursor=cursor)
        with pytest.raises(am.NotFound):
            memory.inspect(secret.ref)
