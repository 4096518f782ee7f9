"""Input tokens: made from receipts, and checked against the log when their outputs commit."""

import secrets
from collections.abc import Collection, Iterable
from dataclasses import replace
from hashlib import sha256

from .._model.checks import check_choice
from .._model.errors import AccessDenied, InvalidInput, NotFound, RevisionConflict
from .._model.inputs import Basis, InputToken, Receipt, Watch
from .._model.revision import SOURCE
from .._storage.snapshot import Snapshot
from .outdating import reach_of


def check_basis(name: str) -> Basis:
    return Basis[check_choice(name, "basis", [basis.name.lower() for basis in Basis]).upper()]


def digest_payload(payload: object) -> str | None:
    if not isinstance(payload, str | bytes | None):
        raise InvalidInput(f"The payload is the prompt as a string or bytes, not {type(payload).__name__}.")
    if payload is None:
        return None
    return sha256(payload.encode(errors="surrogatepass") if isinstance(payload, str) else payload).hexdigest()


def make_token(
    subject: str, receipts: Iterable[Receipt], basis: Basis, inherit: Iterable[InputToken], payload_digest: str | None
) -> InputToken:
    """Something that was seen twice counts from the first time."""
    policy_ids: set[int] = set()
    inputs: list[tuple[tuple[int, Basis], int]] = []
    watches: list[tuple[Watch, int]] = []
    drafted: set[tuple[str, Basis]] = set()
    for token in inherit:
        drafted |= token.drafted
        policy_ids |= token.policy_ids
        inputs += token.inputs.items()
        watches += token.watches.items()
    for policy_id, position, seqs, past, watched, refs in (shown for receipt in receipts for shown in receipt.shown):
        drafted.update((ref, basis) for ref in refs)
        if seqs or past:
            policy_ids.add(policy_id)
        inputs += [((seq, basis), position) for seq in seqs] + [((seq, Basis.HISTORICAL), position) for seq in past]
        watches += [(watch, position) for watch in watched if basis == Basis.CURRENT]
    return InputToken(
        subject,
        payload_digest,
        secrets.randbits(62) * 2,
        frozenset(policy_ids),
        dict(sorted(inputs, reverse=True)),
        dict(sorted(watches, reverse=True)),
        frozenset(drafted),
    )


def with_drafted(snapshot: Snapshot, token: InputToken) -> InputToken:
    """What it saw in a draft joins its inputs, under the seqs that those revisions have in this snapshot."""
    inputs = {}
    for ref, basis in token.drafted:
        if (row := snapshot.find(ref)) is None:
            raise NotFound(
                "The model saw an atom of a draft that is not in this policy: it is uncommitted, was discarded or "
                "purged, or belongs to another. Discard the output and read again."
            )
        inputs[row.seq, basis] = row.seq + 1
    return replace(token, inputs={**inputs, **token.inputs}) if inputs else token


def as_historical(token: InputToken) -> InputToken:
    """The same inputs under an id of their own: issued tokens have even ones."""
    inputs = {(seq, Basis.HISTORICAL): position for (seq, _), position in token.inputs.items()}
    return replace(token, id=token.id | 1, inputs=inputs, watches={})


def verify(snapshot: Snapshot, token: InputToken, changing: Collection[int]) -> int | None:
    """Refuse a token whose inputs have moved. Returns an input that was stale when it was shown, if there is one.

    `snapshot` has nothing staged, and `changing` are the atoms that this commit revises.
    """
    if token.policy_ids - {snapshot.policy.id}:
        raise AccessDenied(
            f"This token saw atoms that are not in the policy {snapshot.policy.name!r}, so its outputs cannot be "
            "stored there. Generate from a connection that reads only that policy, and read again if it has "
            "been purged."
        )
    # The rest are revisions of this very commit, seen in its draft.
    stored = {key: position for key, position in token.inputs.items() if key[0] < snapshot.position}
    seqs = {seq for seq, _ in stored}
    rows = snapshot.rows(seqs)
    if len(rows) < len(seqs):
        raise NotFound("Something that the model saw has been purged since. Discard its output and read again.")
    watched = {key: position for key, position in stored.items() if key[1] != Basis.HISTORICAL}
    if not watched:
        return None

    since = min(*watched.values(), *token.watches.values(), snapshot.position)
    if since < snapshot.position:
        reach = reach_of(snapshot.log, snapshot.log.changes_since(since))
        for (seq, basis), position in watched.items():
            if (reach.changed if basis == Basis.CURRENT else reach.source_changed).get(seq, -1) >= position:
                raise _moved(f"The input {rows[seq].ref}, or something behind it, changed after it was read.")
        if any(reach.relations.get(watch, -1) >= position for watch, position in token.watches.items()):
            raise _moved("A relation was added to an input, or withdrawn from it, after its links were read.")

    heads = snapshot.heads({rows[seq].root for seq, _ in watched})
    stale_input = None
    for seq, basis in watched:
        row, head = rows[seq], heads[rows[seq].root]
        if head.seq not in seqs and (basis == Basis.CURRENT or row.origin == SOURCE):
            raise _moved(f"The input {row.ref} is an earlier revision, and the model did not see the latest.")
        if head.seq == seq and row.root not in changing and snapshot.is_stale(row):
            stale_input = seq
    return stale_input


def _moved(cause: str) -> RevisionConflict:
    return RevisionConflict(f"{cause} Read again and generate anew, or observe with basis='historical'.")
