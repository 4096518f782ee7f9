"""What a purge takes and leaves. The bytes in the file are the subject of test_erasure.py."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from team import Team, refs, required, team_fixture, texts  # noqa: F401

import atom_memory as am
from atom_memory._index import upkeep

LONG = " ".join(f"Sentence number {n} of a long letter." for n in range(80))


def assert_gone(memory, *atoms):
    for atom in atoms:
        with pytest.raises(am.NotFound):
            memory.inspect(atom.ref)


def test_purge_erases_every_revision_even_from_the_past(team):
    first, then = team.human.write("The code is 1111."), team.now
    team.now += timedelta(hours=1)
    second = team.human.revise(first.ref, "The code is 2222.")
    retired = team.human.retire(second.ref)
    assert team.human.search("code", as_of=then).items == [first]

    assert team.human.purge(first.ref).erased == [retired.ref]
    assert_gone(team.human, first, second, retired)
    assert team.human.search("code", as_of=then).items == []
    assert team.human.status()[0].revisions == 0


@pytest.mark.parametrize("basis", ["current", "sources", "historical"])
def test_purge_follows_citations_and_uncited_inputs_to_any_depth(team, basis):
    secret, bystander = team.human.write("A secret."), team.human.write("A bystander.")
    saw = team.generate("Saw it.", secret, bystander, cite=[bystander], basis=basis)
    cites = team.human.write("Cites that.", sources=[saw.ref])
    furthest = team.generate("Saw the citation.", cites, cite=[], basis=basis)
    innocent = team.generate("Saw only the bystander.", bystander)

    assert team.human.purge(secret.ref).erased == refs([secret, saw, cites, furthest])
    assert_gone(team.human, secret, saw, cites, furthest)
    assert team.human.list().items == [bystander, innocent]


def test_purge_takes_an_atom_of_which_only_an_earlier_revision_depended_on_it(team):
    secret, other = team.human.write("A secret."), team.human.write("Another note.")
    quote = team.human.revise(team.human.write("A quote.", sources=[secret.ref]).ref, "No longer a quote.")
    digest = team.agent.revise(team.generate("A digest.", secret, cite=[]).ref, "Redone.", input=team.saw(other))
    later = team.generate("Saw only the clean revision.", digest)
    secret = team.human.revise(secret.ref, "A newer secret.")
    assert team.human.purge(secret.ref).erased == refs([secret, quote, digest, later])


def test_purge_never_travels_from_a_derivative_to_its_sources_or_siblings(team):
    source = team.human.write("A note.")
    token = team.saw(source)
    first, second = (team.agent.write(text, sources=[source.ref], input=token) for text in ("One.", "Two."))
    assert team.human.purge(first.ref).erased == [first.ref]
    assert team.human.list().items == [source, second]

    source = team.human.revise(source.ref, "A changed note.")
    assert team.states(second) == ["stale"]
    assert team.human.purge(source.ref).erased == refs([source, second])


@pytest.mark.parametrize("at", ["logical", "observed"])
def test_an_atom_that_only_links_to_it_survives_with_an_unavailable_link(team, at):
    secret = team.human.write("A secret.")
    pointer = team.human.write("A pointer.", links={"see": am.Link(secret.ref, at=at)})
    correction = team.human.correct(secret.ref, "That was wrong.")
    assert team.human.purge(secret.ref).erased == [secret.ref]

    shown = team.human.inspect(pointer.ref, depth=3)
    assert (shown.atom.links, shown.neighbors) == ((am.AtomLink("see", None, at=at),), [])
    assert team.human.read("pointer").refs == [pointer.ref]
    assert refs(team.human.list().items) == refs([pointer, correction])


def test_a_passage_takes_its_whole_message_and_what_was_made_from_the_other_passages(team):
    team.inbox.ingest([am.Message(LONG, id="1", thread="mail"), am.Message(LONG), am.Message("Hi.", id="1")])
    passages = team.human.list(am.Where(thread="mail")).items
    digest = team.generate("About its ending.", passages[-1])
    assert len(passages) > 2
    assert team.human.purge(passages[1].ref).erased == refs([*passages, digest])

    *nameless, greeting = team.human.list().items
    assert team.human.purge(nameless[-1].ref).erased == refs(nameless)
    assert team.human.list().items == [greeting]


def test_purging_a_shortened_message_takes_its_retired_passages(team):
    for text in ("Brief at first.", LONG, "Brief again."):
        team.inbox.ingest([am.Message(text, id="1")])
    [left] = team.human.list().items
    team.human.purge(left.ref)
    assert team.human.status()[0].revisions == 0


def test_purge_touches_only_the_write_policy(team):
    private = team.join("ann", "private")
    message = am.Message("Shared words.", id="1", thread="general")
    team.inbox.ingest([message])
    theirs = private.write("Shared words.")
    wide = team.join("ann", read=["team", "private"])

    with pytest.raises(am.NotFound):
        wide.purge(theirs.ref)
    assert wide.purge(am.Where(policy="private")).erased == []
    assert len(wide.purge(am.Where(text="Shared")).erased) == 1
    assert wide.search("shared").items == [theirs]
    assert private.ingest([message]).added == 1


def test_purge_needs_its_own_right(team):
    note = team.human.write("A note.")
    writer = team.host.connect(am.Grant("bo", ["team"], ["team"]), write_policy="team")
    for attempt in (lambda: writer.purge(note.ref), lambda: writer.purge(note.ref, dry_run=True), writer.purge_policy):
        with pytest.raises(am.AccessDenied):
            attempt()
    assert team.human.list().items == [note]


def test_a_purged_ref_is_as_unknown_as_an_invented_one(team):
    purged, live = team.human.write("A secret."), team.human.write("A note.")
    team.human.purge(purged.ref)
    messages = set()
    for ref in (purged.ref, "0" * 12 + "." + "0" * 6, team.join("bo", "private").write("Elsewhere.").ref):
        for attempt in (
            team.human.inspect,
            team.human.revisions,
            team.human.sources,
            team.human.retire,
            team.human.purge,
            lambda ref: team.human.revise(ref, "Again."),
            lambda ref: team.human.correct(ref, "Wrong."),
            lambda ref: team.human.write("A link.", links={"see": ref}),
            lambda ref: team.human.write("A quote.", sources=[ref]),
            lambda ref: team.human.write_batch([am.Supersede(live.ref, ref)]),
        ):
            with pytest.raises(am.NotFound) as refusal:
                attempt(ref)
            messages.add(str(refusal.value))
    assert len(messages) == 1


def test_a_dry_run_lists_the_same_atoms_and_changes_nothing(team):
    team.inbox.ingest([am.Message("A secret.", id="1", thread="general")])
    team.generate("A digest.", *team.human.list().items)
    where, before = am.Where(thread="general", message_id=["1", "2"]), team.human.list().items

    plan = team.human.purge(where, dry_run=True)
    assert plan.dry_run
    assert plan.erased == team.human.purge_policy(dry_run=True).erased == refs(before)
    assert team.human.list().items == before
    assert team.inbox.ingest([am.Message("Not blocked.", id="2", thread="general")]).added == 1
    assert team.human.purge(am.Where(thread="general", message_id="1")).erased == plan.erased


@pytest.mark.parametrize("where", [am.Where(), am.Where(text=""), am.Where(metadata={})])
@pytest.mark.parametrize("dry_run", [True, False])
def test_an_empty_where_is_refused(memory, where, dry_run):
    note = memory.write("A note.")
    with pytest.raises(am.InvalidInput):
        memory.purge(where, dry_run=dry_run)
    assert memory.list().items == [note]


def test_an_empty_list_of_values_purges_nothing(memory):
    note = memory.write("A note.", author="ann")
    assert memory.purge([]).erased == memory.purge(am.Where(author=[])).erased == []
    assert memory.list().items == [note]


def test_a_where_matches_retired_atoms_and_earlier_revisions(memory):
    memory.revise(memory.write("Call 555-0100.").ref, "Call me.")
    memory.retire(memory.write("Fax 555-0100.").ref)
    assert len(memory.purge(am.Where(text="555-0100")).erased) == 2
    assert memory.status()[0].revisions == 0


def test_purge_has_no_page_limit(target):
    with am.open(target, embedder=None, limits=am.Limits(page=100, batch=100)) as memory:
        memory.ingest(am.Message(f"Message {n}", id=str(n), author_id="bo" if n else "ann") for n in range(12_001))
        assert len(memory.purge(am.Where(author_id="bo")).erased) == 12_000
        assert texts(memory.list()) == {"Message 0"}


def test_a_purged_message_is_skipped_by_later_imports_even_when_edited(shared):
    with Team(shared) as team:
        team.inbox.ingest([am.Message("A secret.", id="1", thread="general")])
        team.human.purge(team.human.search("secret").items[0].ref)
    with Team(shared) as team:
        again = [am.Message(text, id="1", thread="general", edited_at=team.now) for text in ("A secret.", "Edited.")]
        report = team.inbox.ingest(again)
        assert (report.added, report.skipped, report.reasons) == (0, 2, {"purged": 2})


def test_purging_by_thread_and_id_blocks_a_message_before_it_arrives(memory):
    assert memory.purge(am.Where(thread="general", message_id="7")).erased == []
    identities = [("general", "7"), ("general", "8"), ("random", "7")]
    report = memory.ingest([am.Message(f"{thread} {id}", id=id, thread=thread) for thread, id in identities])
    assert (report.added, report.skipped) == (2, 1)
    assert texts(memory.list()) == {"general 8", "random 7"}


def test_the_same_text_can_be_written_again(memory):
    old = memory.write("The code is 1111.")
    memory.purge(old.ref)
    new = memory.write("The code is 1111.")
    assert memory.search("code").items == [new]
    assert_gone(memory, old)


def test_a_replay_of_something_purged_is_not_found_and_writes_nothing(memory):
    batch = [am.Create("A secret."), am.Create("A bystander.")]
    memory.purge(memory.write_batch(batch, idempotency_key="once").changes["0"].ref)
    with pytest.raises(am.NotFound):
        memory.write_batch(batch, idempotency_key="once")
    assert texts(memory.list()) == {"A bystander."}


def test_a_purge_that_fails_half_way_erases_nothing(team, monkeypatch):
    team.inbox.ingest([am.Message("A secret.", id="1")])
    [secret] = team.human.list().items
    digest = team.generate("A digest.", secret)

    def full_disk(*arguments):
        raise am.StorageError("The disk is full.")

    with pytest.raises(am.NotFound):
        team.human.purge([secret.ref, "nonsense"])
    monkeypatch.setattr(upkeep, "erase", full_disk)
    with pytest.raises(am.StorageError):
        team.human.purge(secret.ref)
    assert team.human.get(refs([secret, digest])).items == team.human.list().items == [secret, digest]
    assert team.inbox.ingest([am.Message("A secret.", id="1")]).unchanged == 1


def test_everything_stays_readable_from_another_host_until_the_purge_commits(shared, monkeypatch):
    with Team(shared) as team, Team(shared) as other:
        secret = team.human.write("A secret memo.")
        team.generate("A derived memo.", secret)
        team.human.write("An unrelated memo.")
        team.join("bo", "private").write("A private memo.")
        reader, erase, during = other.join("bo", read=["team", "private"]), upkeep.erase, []

        def erase_and_look(*arguments):
            erase(*arguments)
            during.append(texts(reader.read("memo")))

        monkeypatch.setattr(upkeep, "erase", erase_and_look)
        team.human.purge(secret.ref)
        assert during == [{"A secret memo.", "A derived memo.", "An unrelated memo.", "A private memo."}]
        assert texts(reader.read("memo")) == {"An unrelated memo.", "A private memo."}


def test_readers_beside_many_purges_never_fail_or_lose_an_unrelated_claim(team):
    condition = team.human.write("A lasting condition.")
    claim = team.human.write("A lasting memo.", links=required(condition))
    secrets = [team.human.write(f"Secret memo {n}.") for n in range(25)]
    for secret in secrets:
        team.generate("A derived memo.", secret, links=required(secret))

    with ThreadPoolExecutor(1) as pool:
        purging = pool.submit(lambda: [team.human.purge(secret.ref) for secret in secrets])
        while not purging.done():
            shown = team.agent.read("memo").items
            assert {claim, condition} <= set(shown)
            assert all(link.ref in refs(shown) for atom in shown for link in atom.links)
        purging.result()
    assert team.agent.read("memo").items == [claim, condition]


def test_a_cursor_from_before_a_purge_does_not_return_what_was_purged(memory):
    notes = [memory.write(f"Memo {n}.") for n in range(4)]
    page, listed = memory.search("memo", limit=1), memory.list(limit=1)
    memory.purge(refs(notes[1:3]))
    assert memory.search("memo", cursor=page.cursor).items == [notes[0]]
    assert memory.list(cursor=listed.cursor).items == [notes[3]]


@pytest.mark.parametrize("basis", ["current", "sources", "historical"])
def test_a_model_call_in_flight_cannot_commit(team, basis):
    secret = team.human.write("A secret.")
    tokens = [team.saw(secret, basis=basis), team.saw(team.generate("A digest.", secret), basis=basis)]
    team.human.purge(secret.ref)
    bystander = team.human.write("A bystander.")
    for token in (*tokens, team.saw(bystander, inherit=tokens[0])):
        with pytest.raises(am.NotFound):
            team.agent.write("An echo.", input=token)
    assert team.human.list().items == [bystander]


def test_a_draft_that_read_or_revised_a_purged_atom_cannot_commit(team):
    read, revised = team.human.write("A secret."), team.human.write("Another one.")
    with pytest.raises(am.NotFound), team.agent.edit() as draft:
        draft.search("secret")
        draft.write("An echo.")
        team.human.purge(read.ref)
    with pytest.raises(am.NotFound), team.human.edit() as draft:
        draft.revise(revised.ref, "Another one, retold.")
        team.human.purge(revised.ref)
    assert team.human.list().items == []


def test_purging_a_policy_leaves_it_as_new_and_others_as_they_were(team):
    message = am.Message("A secret.", id="1")
    team.inbox.ingest([message])
    [secret], private = team.human.list().items, team.join("bo", "private")
    digest, token, theirs = team.generate("A digest.", secret), team.saw(secret), private.write("A secret.")

    assert team.human.purge_policy().erased == refs([secret, digest])
    assert team.host.policies() == ["private"]
    assert private.search("secret").items == [theirs]
    assert team.inbox.ingest([message]).added == 1
    assert_gone(team.human, secret, digest)
    with pytest.raises((am.AccessDenied, am.NotFound)):
        team.agent.write("An echo.", input=token)


def test_purging_by_text_finds_a_name_that_is_cut_between_two_passages(memory):
    def long(name):
        return f"{'word ' * 158}{name} {'word ' * 100}"

    memory.ingest([am.Message(long("Marianne Oakeshott"), id="1"), am.Message(long("Marianne Other"), id="2")])
    memory.ingest([am.Message(long("Somebody Unnamed"), id="1")])
    assert not any(
        "Marianne Oakeshott" in old.text for atom in memory.list().items for old in memory.revisions(atom.ref)
    )
    assert len(memory.purge(am.Where(text="Marianne Oakeshott")).erased) == 2
    assert {atom.message_id for atom in memory.list().items} == {"2"}


@pytest.mark.parametrize(
    "blank",
    [
        *({field: ""} for field in ("author", "author_id", "thread", "message_id", "policy", "text")),
        {"text": " "},
        {"author": ["Aki", ""]},
        {"thread": "t", "text": ""},
        {"thread": "t", "metadata": {}},
        {"metadata": {"user": ""}},
    ],
    ids=str,
)
def test_a_blank_filter_is_refused(open_memory, blank):
    memory = open_memory()
    memory.write_batch([am.Create("A note."), am.Create("Said so.", author="Aki", thread="t", metadata={"user": ""})])
    with pytest.raises(am.InvalidInput, match="blank"):
        memory.purge(am.Where(**blank))
    assert len(memory.list().items) == 2


@pytest.mark.parametrize(
    "arguments", [("--author-id", ""), ("--all", "--contains", ""), ("--thread", "t", "--contains", "")], ids=str
)
def test_forget_erases_nothing_for_an_unset_variable(run, ok, arguments):
    ok("add", "A note.", "--thread", "t")
    assert run("forget", *arguments, "--yes").status != 0
    assert "A note." in ok("search", "note")


def test_several_threads_and_ids_block_every_pair_without_storing_each(shared):
    threads, ids = [f"t{n}" for n in range(300)], [f"m{n}" for n in range(300)]
    with am.MemoryHost(shared, embedder=None) as host:
        memory = host.operate("p")
        memory.ingest([am.Message("Hi.", "m1", thread="t2"), am.Message("Stays.", "m1", thread="other")])
        assert len(memory.purge(am.Where(thread=threads, message_id=ids)).erased) == 1
        memory.purge(am.Where(thread=["x", "y"], message_id=["a", "b"]))
        assert sum('"tombstone"' in line for line in memory.export_lines()) == 605
        pairs = [("t7", "m299"), ("y", "a"), ("t7", "a"), ("x", "m1"), ("m1", "t2")]
        memory.ingest(am.Message(f"{thread} {id}", id, thread=thread) for thread, id in pairs)
        assert [atom.text for atom in memory.list().items] == ["Stays.", "t7 a", "x m1", "m1 t2"]


def test_purging_a_policy_takes_its_name_out_of_the_tokens(target):
    with am.MemoryHost(target, embedder=None) as host:
        own = host.tokens.issue(am.Grant("bot", ["mei"], ["mei"]))
        named = host.tokens.issue(am.Grant("mei", ["mei", "shared"], ["mei"]))
        wide = host.tokens.issue(am.Grant("admin", ["mei", "meiko"], ["mei"], can_purge=True))
        host.operate("mei").purge_policy()
        assert [token.grant for token in host.tokens.list()] == [host.tokens.resolve(wide)]
        assert host.tokens.resolve(wide) == am.Grant("admin", ["meiko"], can_purge=True)
        for token in (own, named):
            with pytest.raises(am.AccessDenied):
                host.tokens.resolve(token)
