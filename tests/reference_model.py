"""The rules of lineage, succession and purge, written as plainly as possible over lists in memory."""

from dataclasses import dataclass, field, replace


@dataclass(eq=False)
class View:
    """What a model was shown: revisions under one basis, and the atoms whose incoming links it read."""

    basis: str
    inputs: list
    watched: list
    moved_by: set = field(default_factory=set)  # the atoms whose changes have overtaken it


@dataclass(eq=False)
class Atom:
    policy: str
    generated: bool = False
    revisions: list = field(default_factory=list)
    purged: bool = False

    @property
    def head(self):
        return self.revisions[-1]


@dataclass(eq=False)
class Revision:
    atom: Atom
    text: str
    state: str = "active"
    requires: tuple = ()
    mentions: tuple = ()
    corrects: tuple = ()
    cites: tuple = ()  # of revisions; the links above are to atoms
    successor: Atom | None = None
    view: View | None = None
    stale: bool = False
    by_agent: bool = False
    ref: str = ""

    def next(self, **changes):
        return replace(self, **{"state": "active", **changes})

    @property
    def links(self):
        if self.state != "active":
            return set()
        roles = {"condition": self.requires, "about": self.mentions, "corrects": self.corrects}
        return {(role, target) for role, targets in roles.items() for target in targets}

    @property
    def inputs(self):
        return self.view.inputs if self.view else []


def closure(start, candidates, follows):
    """Adds each candidate that `follows` from those found so far, until none does."""
    found = set(start)
    while more := {candidate for candidate in candidates if candidate not in found and follows(candidate, found)}:
        found |= more
    return found


class Model:
    def __init__(self):
        self.atoms = []
        self.open_views = []

    def unpurged(self, policy=None):
        return [atom for atom in self.atoms if not atom.purged and policy in (None, atom.policy)]

    def heads(self, policy, *, stale):
        heads = [atom.head for atom in self.unpurged(policy)]
        return [head for head in heads if head.state == "active" and head.stale == stale]

    def commit(self, new):
        atom = new.atom
        stored = [revision for other in self.unpurged() for revision in other.revisions]
        replaced = set(atom.revisions)
        relinked = {target for _, target in new.links ^ (atom.head.links if replaced else set())}
        from_changed_source = closure(
            () if new.by_agent else replaced, stored, lambda revision, found: not found.isdisjoint(revision.inputs)
        )

        def outdates(view, changed):
            if view is None or view.basis == "historical":
                return False
            if view.basis == "sources":
                return not from_changed_source.isdisjoint(view.inputs)
            return not changed.isdisjoint(view.inputs) or not relinked.isdisjoint(view.watched)

        outdated = closure((), stored, lambda revision, found: outdates(revision.view, found | replaced))
        for revision in outdated:
            revision.stale = True
        for view in self.open_views:
            if outdates(view, outdated | replaced):
                view.moved_by.add(atom)
        if not replaced:
            self.atoms.append(atom)
        atom.revisions.append(new)

    def refusal(self, view, policy):
        """The name of the error that an output of this view meets in this policy, if any."""
        if any(seen.atom.policy != policy for seen in view.inputs):
            return "AccessDenied"
        if any(seen.atom.purged for seen in view.inputs):
            return "NotFound"
        if any(not atom.purged for atom in view.moved_by):
            return "RevisionConflict"
        return None

    @staticmethod
    def born_stale(view, atom):
        others = [seen for seen in view.inputs if seen.atom is not atom and seen is seen.atom.head]
        return view.basis != "historical" and any(seen.stale and seen.state == "active" for seen in others)

    def purge(self, atom):
        def depends(other, doomed):
            return any(used.atom in doomed for r in other.revisions for used in (*r.cites, *r.inputs))

        doomed = closure([atom], self.unpurged(), depends)
        for other in doomed:
            other.purged = True
        return doomed

    @staticmethod
    def chain(atom):
        atoms = [atom]
        while not atoms[-1].purged and atoms[-1].head.state == "superseded":
            atoms.append(atoms[-1].head.successor)
        return atoms

    def current(self, atom):
        """The revision that answers for an atom, which may be stale, or None."""
        end = self.chain(atom)[-1]
        return end.head if not end.purged and end.head.state == "active" else None

    def may_succeed(self, old, new):
        taken = any(atom.head.successor is new for atom in self.unpurged())
        return old.head.state == "active" and new.head.state != "retired" and not taken and old not in self.chain(new)

    def companions(self, claim):
        """Its conditions, with None for one that is lost, and the corrections of it and of all that it cites."""
        everything = [revision for atom in self.unpurged() for revision in atom.revisions]
        cited = closure([claim], everything, lambda revision, found: any(revision in other.cites for other in found))
        corrected = {revision.atom for revision in cited}
        corrections = [self.current(atom) for atom in self.unpurged() if not corrected.isdisjoint(atom.head.corrects)]
        return [*map(self.current, [*claim.requires, *self.inherited(claim)]), *filter(None, corrections)]

    def inherited(self, claim):
        """A generated atom has the present conditions of what it cites, apart from itself and what it supersedes."""
        conditions = set()
        for cited in claim.cites if claim.atom.generated else ():
            head = cited.atom.head
            if not (head.state == "superseded" and head.successor is claim.atom):
                conditions |= self.inherited(cited) | set(() if cited.atom is claim.atom else head.requires)
        return conditions

    def readable(self, policy):
        """Each revision that `read` may show, with those that must be beside it."""
        shown = {head: self.companions(head) for head in self.heads(policy, stale=False)}
        while lacking := [head for head, needed in shown.items() if not all(other in shown for other in needed)]:
            del shown[lacking[0]]
        return shown
