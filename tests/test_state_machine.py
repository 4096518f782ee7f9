"""Random histories over two policies, checked after each step against the reference model.

ATOM_MEMORY_TEST_HISTORIES sets how many are run.
"""

import os
from datetime import UTC, datetime
from itertools import count

import pytest
from helpers import tries
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from reference_model import Atom, Model, Revision, View
from team import NoiseEmbedder, refs, shrink_segments

import atom_memory as am
from atom_memory._db import records
from atom_memory._host import purging, rights
from atom_memory._index.loader import PolicyIndex
from atom_memory._rules import standing

HISTORIES = int(os.environ.get("ATOM_MEMORY_TEST_HISTORIES", tries(20)))
POLICIES = ("north", "south")
TOPICS = ("harbour", "orchard", "京都", "lantern")
ALL = 1000
MEANWHILE = (
    lambda machine, policy, place: machine.revise(policy, place, None),
    lambda machine, policy, place: machine.write(policy, [], [place], []),
    lambda machine, policy, place: machine.purge(policy, place, False),
)

policies = st.sampled_from(POLICIES)
bases = st.sampled_from(["current", "sources", "historical"])
# A pick is a place in whichever list of atoms applies at the time, counted from the newest.
pick = st.integers(0, 11)
picks = st.lists(pick, max_size=2)
some_picks = st.lists(pick, min_size=1, max_size=3)


def choose(atoms, places):
    return tuple(dict.fromkeys(atoms[-1 - place % len(atoms)] for place in places)) if atoms else ()


def links_of(revision):
    conditions = [("condition", am.Link(atom.head.ref, required=True)) for atom in revision.requires]
    return conditions + [("about", atom.head.ref) for atom in revision.mentions]


class Histories(RuleBasedStateMachine):
    def __init__(self, target):
        super().__init__()
        self.target = target
        self.model, self.numbers, self.tokens = Model(), count(), {}
        self.authority = am.LocalAuthority()
        self.auths = {policy: self.issue(policy) for policy in POLICIES}
        self.host = self.open()

    def teardown(self):
        for policy in POLICIES:
            self.host.operate(policy).purge_policy()
        self.host.close()

    def open(self):
        now = datetime(2025, 3, 3, tzinfo=UTC)
        return am.MemoryHost(self.target, authority=self.authority, embedder=NoiseEmbedder(), clock=lambda: now)

    def issue(self, policy):
        return self.authority.issue(policy, read=[policy], write=[policy], can_purge=True)

    def human(self, policy, host=None):
        return (host or self.host).connect(self.auths[policy], write_policy=policy)

    def agent(self, policy):
        """It may read both policies, so only its tokens keep them apart."""
        return self.host.connect(am.Grant("bot", POLICIES, POLICIES), write_policy=policy, actor="agent")

    def text(self):
        number = next(self.numbers)
        return f"memo n{number}x" + f" {TOPICS[number % 4]}" * (1 + number % 3)

    def changeable(self, policy):
        return [atom for atom in self.model.unpurged(policy) if atom.head.state != "superseded"]

    def committed(self, revision, stored):
        revision.ref, revision.by_agent = stored.ref, stored.producer == "bot"
        self.model.commit(revision)

    @initialize(first=bases, second=bases)
    def start(self, first, second):
        """With a condition and two generations in each policy, even the first steps have something to break."""
        for policy in POLICIES:
            self.write(policy, [], [], [])
            self.write(policy, [0], [], [])
            self.generate(policy, [0, 1], first, True, [], True)
            self.generate(policy, [0], second, False, [], False)

    @rule(policy=policies, requires=picks, mentions=picks, cites=picks)
    def write(self, policy, requires, mentions, cites):
        atoms = self.model.unpurged(policy)
        new = Revision(Atom(policy), self.text(), requires=choose(atoms, requires), mentions=choose(atoms, mentions))
        new.cites = tuple(atom.head for atom in choose(atoms, cites[1:]))
        stored = self.human(policy).write(new.text, links=links_of(new), sources=refs(new.cites), thread="talk")
        self.committed(new, stored)

    @rule(policy=policies, place=pick, requires=st.none() | picks)
    def revise(self, policy, place, requires):
        for atom in choose(self.changeable(policy), [place]):
            new, links = atom.head.next(text=self.text(), cites=()), None
            if requires is not None:
                new.requires, new.mentions = choose(self.model.unpurged(policy), requires), ()
                links = links_of(new)
            self.committed(new, self.human(policy).revise(atom.head.ref, new.text, links=links))

    @rule(policy=policies, place=pick)
    def retire(self, policy, place):
        for atom in choose(self.changeable(policy), [place]):
            self.committed(atom.head.next(state="retired"), self.human(policy).retire(atom.head.ref))

    @rule(policy=policies, places=some_picks)
    def correct(self, policy, places):
        if targets := choose(self.model.unpurged(policy), places):
            new = Revision(Atom(policy), self.text(), corrects=targets)
            self.committed(new, self.human(policy).correct([atom.head.ref for atom in targets], new.text))

    @rule(policy=policies, places=some_picks, basis=bases, watching=st.booleans())
    def observe(self, policy, places, basis, watching):
        """Starts a model call, which may end many steps later."""
        agent, chosen = self.agent(policy), choose(self.model.unpurged(policy), places)
        looks = [agent.inspect(atom.head.ref, direction="in", limit=ALL if watching else 0) for atom in chosen]
        watched = list(chosen) if watching else []
        relations = [a for a in self.model.unpurged() if any(target in watched for _, target in a.head.links)]
        view = View(basis, [atom.head for atom in {*chosen, *relations}], watched)
        shown = [atom for look in looks for atom in (look.atom, *(neighbor.atom for neighbor in look.neighbors))]
        assert set(refs(shown)) == set(refs(view.inputs))
        view.inputs.sort(key=lambda seen: seen.text)
        self.model.open_views.append(view)
        self.tokens[view] = agent.observe([look.receipt for look in looks], basis=basis)

    @rule(policy=policies, place=pick, requires=picks, citing=st.booleans(), revising=st.none() | pick)
    def answer(self, policy, place, requires, citing, revising):
        """Ends the open model call, in any policy, with a new atom or a revision of a generated one."""
        for view in choose(self.model.open_views, [place]):
            self.model.open_views.remove(view)
            agent, refusal = self.agent(policy), self.model.refusal(view, policy)
            content = {"text": self.text(), "view": view, "mentions": ()}
            content["requires"] = choose(self.model.unpurged(policy), requires[1:])
            content["cites"] = tuple(view.inputs[:1]) if citing and not refusal else ()
            own = choose([a for a in self.changeable(policy) if a.generated], [] if revising is None else [revising])
            new = own[0].head.next(**content) if own else Revision(Atom(policy, generated=True), **content)
            given = {"links": links_of(new), "sources": refs(new.cites), "input": self.tokens.pop(view)}
            change = am.Revise(own[0].head.ref, new.text, **given) if own else am.Create(new.text, **given)
            if refusal:
                with pytest.raises(getattr(am, refusal)):
                    agent.write_batch([change])
            else:
                new.stale = self.model.born_stale(view, new.atom)
                self.committed(new, agent.write_batch([change]).changes["0"])

    @rule(policy=policies, places=some_picks, basis=bases, watching=st.booleans(), requires=picks, citing=st.booleans())
    def generate(self, policy, places, basis, watching, requires, citing):
        self.observe(policy, places, basis, watching)
        self.answer(policy, 0, requires, citing, None)

    @rule(policy=policies, places=some_picks, basis=bases, revising=pick)
    def regenerate(self, policy, places, basis, revising):
        self.observe(policy, places, basis, False)
        self.answer(policy, 0, [], True, revising)

    @rule(policy=policies, places=some_picks, basis=bases, meanwhile=st.sampled_from(MEANWHILE), place=pick)
    def generate_slowly(self, policy, places, basis, meanwhile, place):
        self.observe(policy, places, basis, True)
        meanwhile(self, policy, place)
        self.answer(policy, 0, [], False, None)

    @rule(policy=policies, old=pick, new=pick)
    def supersede(self, policy, old, new):
        atoms = self.model.unpurged(policy)
        for before, after in zip(choose(atoms, [old]), choose(atoms, [new + 1]), strict=True):
            if self.model.may_succeed(before, after):
                with self.human(policy).edit() as draft:
                    stored = draft.supersede(before.head.ref, after.head.ref)
                self.committed(before.head.next(state="superseded", successor=after), stored)
            else:
                with pytest.raises(am.SuccessorConflict), self.human(policy).edit() as draft:
                    draft.write("memo that the refusal undoes")
                    draft.supersede(before.head.ref, after.head.ref)

    @rule(policy=policies, place=pick, elsewhere=st.booleans())
    def purge(self, policy, place, elsewhere):
        for atom in choose(self.model.unpurged(policy), [place]):
            expected = sorted(doomed.head.ref for doomed in self.model.purge(atom))
            with self.open() as other:
                memory, first = self.human(policy, other if elsewhere else None), atom.revisions[0]
                planned = memory.purge(am.Where(text=first.text), dry_run=True).erased
                assert sorted(planned) == sorted(memory.purge(first.ref).erased) == expected, "stale or purged"

    @rule(policy=policies)
    def revoke(self, policy):
        revoked = self.human(policy)
        self.authority.revoke(self.auths[policy])
        self.auths[policy] = self.issue(policy)
        for attempt in (revoked.read, revoked.search, revoked.write):
            with pytest.raises(am.AccessDenied):
                attempt("memo")

    @rule()
    def reopen(self):
        self.host.close()
        self.host = self.open()
        self.model.open_views.clear()

    @invariant()
    def the_promises_hold(self):
        with self.open() as fresh:
            for policy in POLICIES:
                memory, readable = self.human(policy), self.model.readable(policy)
                everything = memory.read("memo", tokens=100_000)
                for recall in (everything, memory.read(TOPICS[len(self.model.atoms) % 4], tokens=90)):
                    self.nothing_crosses_a_policy(policy, memory, recall)
                    self.nothing_stale_or_purged_is_read(policy, memory, recall)
                    for claim in self.model.heads(policy, stale=False):
                        if claim.ref in recall.refs:
                            assert claim in readable, "without its condition"
                            assert all(other.text in recall.text for other in readable[claim]), "without its condition"
                assert set(everything.refs) == set(refs(readable))
                self.the_indexes_agree_with_storage(policy, memory, self.human(policy, fresh))

    def nothing_crosses_a_policy(self, policy, memory, recall):
        foreign = [atom for atom in self.model.atoms if atom.policy != policy]
        assert not any(r.text in recall.text for atom in foreign for r in atom.revisions), "crosses a policy"
        for atom in foreign[-1:]:
            with pytest.raises(am.NotFound):
                memory.inspect(atom.head.ref)

    def nothing_stale_or_purged_is_read(self, policy, memory, recall):
        current, stale = (self.model.heads(policy, stale=stale) for stale in (False, True))
        outdated = {r.text for atom in self.model.atoms for r in atom.revisions} - {head.text for head in current}
        assert not any(text in recall.text for text in outdated), "stale or purged"
        assert set(recall.stale) <= set(refs(stale)) == set(refs(memory.list(state="stale").items)), "stale or purged"
        for atom in [atom for atom in self.model.atoms if atom.purged][-2:]:
            with pytest.raises(am.NotFound):
                memory.inspect(atom.revisions[0].ref)

    def the_indexes_agree_with_storage(self, policy, memory, fresh):
        query = f"memo {TOPICS[len(self.model.atoms) % 4]}"
        ours, theirs = memory.search(query, limit=ALL), fresh.search(query, limit=ALL)
        scores = [{atom.ref: atom.score for atom in page.items} for page in (ours, theirs)]
        assert scores[0] == pytest.approx(scores[1], rel=1e-4), "indexes disagree"
        assert set(scores[0]) == set(refs(self.model.heads(policy, stale=False))), "indexes disagree"
        assert set(ours.stale) == set(refs(self.model.heads(policy, stale=True))), "indexes disagree"
        assert memory.status() == fresh.status(), "indexes disagree"


def run(monkeypatch, target, histories):
    # About five revisions to a segment, so that segments are saved, loaded and rewritten all the time.
    shrink_segments(monkeypatch, 500)
    run_state_machine_as_test(
        lambda: Histories(target),
        settings=settings(
            max_examples=histories,
            stateful_step_count=30,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_random_histories_agree_with_the_reference_model(monkeypatch, shared):
    # Every step opens the store anew, which costs more on a server.
    run(monkeypatch, shared, HISTORIES // 2 if isinstance(shared, str) else HISTORIES)


def read_every_policy(self):
    return self.grant().subject, list(POLICIES)


def purge_only_what_was_named(log, roots):
    return sorted(log.rows(seq for _, seq in log.seqs_of(set(roots))))


@pytest.mark.parametrize(
    ("owner", "name", "fault", "complaint"),
    [
        (standing, "_required", lambda row: (), "without its condition"),
        (records, "mark_stale", lambda *arguments: None, "stale or purged"),
        (purging, "doomed", purge_only_what_was_named, "stale or purged"),
        (rights.Binding, "reading", read_every_policy, "crosses a policy"),
        (PolicyIndex, "_erase", lambda *arguments: None, "indexes disagree"),
    ],
    ids=["conditions ignored", "nothing marked stale", "no cascade", "policies ignored", "index misses purges"],
)
def test_a_broken_promise_is_caught(monkeypatch, path, owner, name, fault, complaint):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match=f"^{complaint}"):
        run(monkeypatch, path, 200)
