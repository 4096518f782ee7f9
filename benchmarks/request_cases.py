"""The store and the requests of `large_requests`: each field filled up to the HTTP limit, or up to a later limit."""

from __future__ import annotations

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import atom_memory as am
from atom_memory.server.sizes import ANSWER_ATOMS, REQUEST_BYTES, REQUEST_VALUES, TOOL_VALUES

_MESSAGES = 20_000
_LARGE_ATOMS = 300
_CHAIN = 1000
_BYTES = REQUEST_BYTES - 1000
_VALUES = REQUEST_VALUES - 100
_HERE = "<filling>"


class Case(NamedTuple):
    name: str
    path: str
    body: bytes


class Store(NamedTuple):
    token: str
    refs: list[str]
    large: list[str]
    wide: str
    request_ids: list[str]


def prose(size: int, seed: int = 0) -> str:
    choose = random.Random(seed).choices
    return " ".join(f"word{n}" + "." * (n % 12 == 0) for n in choose(range(5000), k=size // 8 + 1))[:size]


def message(number: int) -> dict[str, Any]:
    names = {"id": str(number), "author": f"Author {number % 20}", "thread": f"thread {number % 100}"}
    return {"text": f"tea {prose(120, number)}", **names, "metadata": {"channel": "chat", "number": number}}


def build_store(path: Path) -> Store:
    """Beside the messages, it has policies of the largest atoms, of a chain of conditions and of work to organise."""
    with am.MemoryHost(path, embedder=None) as host:
        memory, large, chain = map(host.operate, ("default", "large", "chain"))
        memory.ingest([am.Message(**message(number)) for number in range(_MESSAGES)])
        refs = [atom.ref for atom in memory.list(limit=_MESSAGES).items]
        large_refs = [large.write(f"tea {n} ".ljust(1 << 20, "-")).ref for n in range(_LARGE_ATOMS)]
        wide = large.write("wide", metadata={"lists": [[]] * 80_000}).ref
        links = [{"condition": am.Local(str(n + 1), True)} if n + 1 < _CHAIN else None for n in range(_CHAIN)]
        chain.write_batch([am.Create(f"tea rule {n}", id=str(n), links=links[n]) for n in range(_CHAIN)])
        organised, request_ids = [f"organize{n}" for n in range(len(_replies()))], []
        for policy in map(host.operate, organised):
            policy.ingest([am.Message(**message(0))])
            request = (writer := am.Writer(policy)).next_request()
            assert request is not None
            request_ids.append(request.id)
            writer.close()
        policies = ["default", "large", "chain", *organised]
        token = host.tokens.issue(am.Grant("benchmark", policies, policies, can_ingest_source=True, can_purge=True))
    return Store(token, refs, large_refs, wide, request_ids)


def rest(name: str, path: str, **body: object) -> Case:
    return Case(f"{path.partition('?')[0].split('/')[-1]}: {name}", f"/v1/{path}", _json(body))


def rpc(name: str, method: object, /, **params: object) -> Case:
    return Case(f"MCP {name}", "/mcp", _json({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))


def tool(name: str, called: str, **arguments: object) -> Case:
    return rpc(f"{called}: {name}", "tools/call", name=called, arguments=arguments)


def _json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def _array(item: bytes, count: int) -> bytes:
    return b"[" + b",".join([item] * min(count, _BYTES // (len(item) + 1))) + b"]"


def _fillings(values: int) -> dict[str, bytes]:
    """Those that stay just within the number of values get past the first check, and cost most."""
    return {
        "16 MiB of []": _array(b"[]", _BYTES),
        "numbers": _array(b"1", values),
        "short strings": _json([str(n) for n in range(values)]),
        "empty objects": _array(b"{}", values // 2),
        "keys": _json({f"key{n}": 1 for n in range(values)}),
        "deep nesting": b"[" * values + b"]" * values,
        "one string": _json("😀" + "ab, " * (_BYTES // 4 - 1)),
        "JSON in a string": _json(_array(b"[]", _BYTES).decode()),
        "one number": b"9" * _BYTES,
        "4,000 digits": b"-" + b"9" * 4000,
    }


def _places(ref: str) -> Iterator[Case]:
    """A valid request for each field, with a mark in the field's place."""
    filters = ["author", "thread", "message_id", "origin", "policy", "since", "text", "metadata"]
    for field in ("query", "depth", "where", "exclude", "as_of", "asker", "min_similarity", "tokens", "context"):
        yield rest(field, "read", **{"query": "tea", field: _HERE})
    for field in filters:
        yield rest(f"where.{field}", "search", query="tea", where={field: _HERE})
    yield rest("pinned.thread", "read", query="tea", pinned={"thread": _HERE})
    for field in ("limit", "cursor", "state"):
        yield rest(field, "list", **{field: _HERE})
    for field in ("text", "links", "sources", "author", "time", "metadata", "idempotency_key"):
        yield rest(field, "atoms", **{"text": "tea", field: _HERE})
    yield rest("sources", f"atoms/{ref}/revisions", text="tea", sources=_HERE)
    yield rest("a link", "atoms", text="tea", links=[_HERE])
    yield rest("refs", "get", refs=_HERE)
    yield rest("refs", "corrections", text="tea", refs=_HERE)
    yield rest("refs", "uses", event_id="e", refs=_HERE)
    yield rest("refs", "purge", refs=_HERE)
    yield rest("where.message_id", "purge", where={"message_id": _HERE}, dry_run=True)
    yield rest("messages", "messages", messages=_HERE)
    yield rest("a message", "messages", messages=[_HERE])
    yield rest("metadata", "messages", messages=[{"text": "tea", "metadata": _HERE}])
    yield Case("atoms: the body", "/v1/atoms", _json(_HERE))
    yield Case("MCP the envelope", "/mcp", _json(_HERE))
    yield rpc("method", _HERE)
    yield rpc("_meta", "tools/list", _meta=_HERE)
    yield rpc("icons", "initialize", clientInfo={"name": "a", "version": "1", "icons": _HERE})
    yield rpc("capabilities", "initialize", capabilities={"experimental": _HERE})
    yield rpc("prompt", "prompts/get", name=_HERE)
    yield rpc("prompt's arguments", "prompts/get", name="a", arguments=_HERE)
    yield rpc("resource", "resources/read", uri=_HERE)
    yield rpc("tool's name", "tools/call", name=_HERE)
    yield rpc("arguments", "tools/call", name="recall", arguments=_HERE)


def _tool_places(ref: str) -> Iterator[Case]:
    for called, given, fields in [
        ("recall", {"query": "tea"}, ["query", "tokens", "policy"]),
        ("inspect", {}, ["ref"]),
        ("remember", {"text": "tea"}, ["text", "conditions", "links", "based_on"]),
        ("correct", {"ref": ref}, ["text"]),
        ("revise", {"ref": ref, "text": "tea"}, ["based_on"]),
        ("retire", {}, ["ref"]),
        ("organize", {"request_id": "a"}, ["request_id", "reply"]),
        ("forget", {}, ["refs"]),
    ]:
        yield from (tool(field, called, **{**given, field: _HERE}) for field in fields)


def _filled(places: Iterator[Case], values: int) -> Iterator[Case]:
    fillings = _fillings(values)
    for place in places:
        for name, filling in fillings.items():
            yield Case(f"{place.name} = {name}", place.path, place.body.replace(_json(_HERE), filling))


def _replies() -> dict[str, object]:
    change = {"op": "create", "text": prose(3000), "cites": [1]}
    return {
        "5,000 long changes": {"changes": [change] * 5000},
        "1,200 short changes": {"changes": [{**change, "text": f"fact {n}"} for n in range(1200)]},
        "invalid cites": {"changes": [{**change, "cites": ["x"] * 2000, "text": "a"}] * 7},
        "invalid links": {"changes": [{**change, "links": [{}] * 200, "text": "a"}] * 70},
        "one string": "a" * _BYTES,
        "a fence and blank lines": "```" + "\n" * 60_000,
    }


def _large_answers(store: Store) -> Iterator[Case]:
    refs, most = store.refs, 100_000
    for policy in ("default", "large", "chain"):
        for tokens in (200_000, 10_000_000):
            yield rest(f"{tokens:,} tokens of {policy}", f"read?policy={policy}", query="tea", tokens=tokens, depth=16)
        yield tool(f"10^30 tokens of {policy}", "recall", query="tea", tokens=10**30, policy=policy)
        for limit in (ANSWER_ATOMS, most):
            yield rest(f"{limit:,} of {policy}", f"search?policy={policy}", query="tea", limit=limit, depth=16)
            yield rest(f"{limit:,} of {policy}", f"list?policy={policy}", limit=limit)
    yield rest("the default budget of chain", "read?policy=chain", query="tea")
    yield rest("everything pinned", "read", query="tea", pinned={"origin": "source"})
    yield rest("the longest query", "read", query=prose(64 << 10))
    yield Case("inspect: deepest", f"/v1/atoms/{refs[0]}?depth={10**9}&limit={most}", b"")
    yield rest("10,000 refs", "get", refs=refs[:ANSWER_ATOMS])
    yield rest("100,000 refs", "get", refs=refs * 5)
    yield rest("atoms of 1 MiB", "get?policy=large", refs=store.large)
    yield rest("one atom of 1 MiB, 10,000 times", "get?policy=large", refs=store.large[:1] * ANSWER_ATOMS)
    yield rest("wide metadata, 10,000 times", "get?policy=large", refs=[store.wide] * ANSWER_ATOMS)
    for threads, ids in ((4000, 4000), (100, 1000), (most, 1), (1, most)):
        where = {"thread": [f"thread {n}" for n in range(threads)], "message_id": list(map(str, range(ids)))}
        yield rest(f"{threads:,} threads by {ids:,} ids", "search", query="tea", where=where)
        yield rest(f"{threads:,} threads by {ids:,} ids", "purge", where=where, dry_run=True)
    yield rest("a blank author", "purge", where={"author_id": ""}, dry_run=True)
    yield tool("a preview of every message", "forget", refs=refs)


def _large_writes(store: Store) -> Iterator[Case]:
    refs = store.refs[:9900]
    yield rest("100,000 refs", "uses", refs=store.refs * 5, event_id="all")
    yield rest("9,900 sources", "atoms", text="tea", sources=refs)
    yield rest("9,900 links", "atoms", text="tea", links=[{"role": "r" * 1500, "ref": ref} for ref in refs])
    yield rest("9,900 refs", "corrections", text="tea", refs=refs)
    yield tool("20 conditions, 950 sources", "remember", text="tea", conditions=["if"] * 20, based_on=refs[:950])
    yield tool("wide metadata, 9,900 times", "remember", text="tea", based_on=[store.wide] * 9900, policy="large")
    yield tool("atoms of 1 MiB", "remember", text="tea", based_on=store.large, policy="large")
    yield rest("links to atoms of 1 MiB", "corrections?policy=large", text="tea", refs=store.large)
    yield rest("atoms of 1 MiB", "uses?policy=large", refs=store.large, event_id="all")
    yield rest("atoms of 1 MiB", "purge?policy=large", refs=store.large, dry_run=True)
    for n, (name, reply) in enumerate(_replies().items()):
        yield tool(name, "organize", request_id=store.request_ids[n], reply=reply, policy=f"organize{n}")
    yield rest("10,000 ordinary", "messages", messages=[message(_MESSAGES + n) for n in range(10_000)])
    yield rest("25,000 ordinary", "messages", messages=[message(2 * _MESSAGES + n) for n in range(25_000)])
    yield rest("95,000 tiny", "messages", messages=[{"text": "a"}] * 95_000)
    yield rest(
        "25,000 threads", "messages", messages=[{"text": "a", "id": "1", "thread": str(n)} for n in range(25_000)]
    )
    yield rest("one of 15 MiB", "messages", messages=[{"text": prose(_BYTES * 15 // 16).replace(". ", ".\n")}])
    yield rest("one line of 16 MiB", "messages", messages=[{"text": prose(_BYTES)}])
    yield rest("one with metadata", "messages", messages=[{"text": prose(1 << 22), "metadata": {"a": "a" * 250_000}}])
    yield rest("one unbroken", "messages", messages=[{"text": random.Random(0).randbytes(_BYTES // 2).hex()}])
    yield rest("25,000 edits of one", "messages", messages=[{"text": f"v{n}", "id": "edited"} for n in range(25_000)])
    yield rest("290,000 ids", "purge", where={"message_id": [f"later {n}" for n in range(290_000)]})
    yield rest("every message", "purge", refs=store.refs)


def cases(store: Store) -> Iterator[Case]:
    yield from _large_answers(store)
    yield from _filled(_places(store.refs[0]), _VALUES)
    yield from _filled(_tool_places(store.refs[0]), TOOL_VALUES - 100)
    yield from _large_writes(store)
