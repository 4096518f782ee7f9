"""What the MCP tools do. Their results are short text, since the user pays for every token."""

from collections.abc import Mapping, Sequence
from hashlib import sha256

from atom_memory import Atom, Create, LimitExceeded, Link, Local, Memory, ReplayPurged, Writer
from atom_memory._values.atoms import REF
from atom_memory._values.checks import check_count
from atom_memory._values.escaping import clipped, indented, quoted
from atom_memory.serialising import to_json

from .caller import Caller, check_refs_to_erase
from .sizes import READ_TOKENS

_CHARACTERS = 200
_LISTED = 20
# A condition that is given as text becomes an atom, which cites all of `based_on` and is embedded during the call.
_NEW_CONDITIONS, _CITATIONS = 20, 20_000
# The facts in a reply to `organize` are embedded during the call. This is several times what a model is asked for.
_REPLY_BYTES = 64 << 10


def _line(atom: Atom, limit: int | None = _CHARACTERS) -> str:
    """The author is quoted and further lines are indented, so that stored text cannot pass for our marks or lines."""
    day = atom.time.date().isoformat() if atom.time else None
    labels = [day, atom.author and quoted(atom.author), *atom.marks]
    return f"{atom.ref} ({', '.join(filter(None, labels))}) {indented(clipped(atom.text, limit))}"


def _key(*request: object) -> str:
    return sha256(ascii(request).encode()).hexdigest()


def _write_once(memory: Memory, changes: list[Create], key: str) -> str:
    """Stores a request once, however often a client sends it, and returns the ref of its first atom.

    If those atoms have since been revised, retired or erased, the client means it anew. The loop then derives the
    next key from this one, until it finds a key that is unused or whose atoms are unchanged.
    """
    while True:
        try:
            outcome = memory.write_batch(changes, idempotency_key=key)
        except ReplayPurged:
            pass
        else:
            refs = [atom.ref for atom in outcome.changes.values()]
            if not outcome.repeated or [atom.ref for atom in memory.get(refs, version="latest").items] == refs:
                return refs[0]
        key = _key(key)


def remember(
    caller: Caller,
    policy: str | None,
    text: str,
    conditions: Sequence[str],
    links: Mapping[str, Sequence[str]],
    based_on: Sequence[str],
) -> str:
    memory = caller.memory(policy)
    if (texts := sum(not REF.fullmatch(condition) for condition in conditions)) > _NEW_CONDITIONS:
        raise LimitExceeded(
            f"Only {_NEW_CONDITIONS} conditions may be texts. Remember the others, and give their refs."
        )
    check_count((1 + texts) * len(based_on), "The number of `based_on` refs times new memories", 0, _CITATIONS)
    linked = [*filter(REF.fullmatch, conditions), *(ref for refs in links.values() for ref in refs)]
    lineage = caller.lineage(memory, based_on, linked=linked)
    new = [Create(text, id=f"if {n}", **lineage) for n, text in enumerate(conditions) if not REF.fullmatch(text)]
    required = [Link(c, True) if REF.fullmatch(c) else Local(f"if {n}", True) for n, c in enumerate(conditions)]
    pairs: list[tuple[str, str | Link | Local]] = [("condition", target) for target in required]
    pairs += [(role, ref) for role, refs in links.items() for ref in refs]
    return _write_once(memory, [Create(text, links=pairs, **lineage), *new], _key(text, pairs, conditions, based_on))


def correct(caller: Caller, policy: str | None, ref: str, text: str) -> str:
    memory = caller.memory(policy)
    return _write_once(memory, [Create(text, corrects=[ref], input=caller.token(memory, [ref]))], _key(ref, text))


def revise(caller: Caller, policy: str | None, ref: str, text: str, based_on: Sequence[str]) -> str:
    memory = caller.memory(policy)
    lineage = caller.lineage(memory, based_on, [ref])
    return memory.revise(ref, text, idempotency_key=_key("revise", ref, text, based_on), **lineage).ref


def retire(caller: Caller, policy: str | None, ref: str) -> str:
    memory = caller.memory(policy)
    memory.retire(ref, input=caller.token(memory, []), idempotency_key=_key("retire", ref))
    return "Retired."


def recall(caller: Caller, policy: str | None, query: str, tokens: int) -> str:
    found = caller.memory(policy).read(query, tokens=min(tokens, READ_TOKENS))
    refs = " ".join(f"{number}={ref}" for number, ref in enumerate(found.refs, 1))
    lines = [found.text, f"refs: {refs}"] if refs else ["Nothing found."]
    if not refs and (needs := [omitted.tokens for omitted in found.omitted if omitted.tokens]):
        lines = [f"Nothing fits. The smallest match needs tokens={min(needs)}."]
    if found.stale:
        lines.append(f"outdated, withheld: {' '.join(found.stale[:_LISTED])}")
    return "\n".join([*lines, *found.diagnostics.warnings])


def inspect(caller: Caller, policy: str | None, ref: str) -> str:
    found = caller.memory(policy).inspect(ref, version="latest", limit=_LISTED)
    lines = [_line(found.atom, None)]
    for name, refs in (
        ("requires", [link.ref or "(erased)" for link in found.atom.links if link.required]),
        ("cites", [cite.ref for cite in found.atom.sources][:_LISTED]),
        ("outdated by", [found.stale_cause]),
        ("superseded by", [found.atom.successor]),
    ):
        if listed := " ".join(filter(None, refs)):
            lines.append(f"{name}: {listed}")
    for neighbor in found.neighbors:
        ways = ", ".join(f"{via.direction} {quoted(via.role)}" for via in neighbor.via)
        lines.append(f"{ways}: {_line(neighbor.atom)}")
    return "\n".join(lines + ["(more links)"] * bool(found.cursor))


def forget(caller: Caller, policy: str | None, refs: Sequence[str], confirm: bool) -> str:
    memory = caller.memory(policy)
    erased = memory.purge(check_refs_to_erase(refs), dry_run=not confirm).erased
    if confirm:
        return f"Erased {len(erased)}."
    return "\n".join([f"Would erase {len(erased)}:", *map(_line, memory.get(erased[:_LISTED]).items)])


def organize(caller: Caller, policy: str | None, request_id: str | None, reply: object) -> str:
    memory = caller.memory(policy)
    text = reply if isinstance(reply, str) else to_json(reply)
    if len(text.encode(errors="replace")) > _REPLY_BYTES:
        raise LimitExceeded(f"A reply may have {_REPLY_BYTES >> 10} KiB. Make fewer and shorter changes.")
    writer = Writer(memory)
    try:
        request = writer.next_request() if request_id is None else writer.submit(request_id, text)
    finally:
        writer.close()
    if request is None:
        status = memory.backlog().status()
        failed = [f"Period {failure.period} failed: {failure.reason}" for failure in status.failures[:3]]
        return "\n".join([f"Nothing to do now. {status.pending} messages are pending.", *failed])
    prompt = [message["content"] for message in request.messages if message["role"] != "assistant"]
    return "\n\n".join([f"request_id: {request.id}", *prompt])
