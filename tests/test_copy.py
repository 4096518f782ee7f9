"""Copying a store from one back end to another."""

import pytest
from helpers import WordEmbedder, ordered

import atom_memory as am


def fill(host):
    team, other = host.operate("team"), host.operate("other")
    team.ingest([am.Message(f"message {n} " * 20, id=str(n), thread="talk") for n in range(3000)])
    team.purge(am.Where(thread="talk", message_id="7"))
    blob = team.ingest_blob(bytes(range(256)) * 3000, "image/png")
    source = team.write("京都 on Monday", idempotency_key="key")
    agent = host.connect(am.Grant("bot", ["team"], ["team"]), write_policy="team", actor="agent")
    agent.write("A trip to 京都", sources=[source.ref], input=agent.observe(agent.inspect(source.ref).receipt))
    team.record_use(team.revise(source.ref, "京都 on Tuesday", links={"photo": blob.ref}).ref, event_id="turn")
    team.backlog().take()
    other.write("elsewhere")
    return host.tokens.issue(am.Grant("reader", ["team"]))


def contents(host):
    return {name: list(host.operate(name).export_lines()) for name in host.policies()}


def test_a_store_goes_to_postgresql_and_back_whole(path, url, tmp_path, ok, clock):
    back, backup = tmp_path / "back.db", tmp_path / "backup.db"
    with am.MemoryHost(path, embedder=WordEmbedder(), clock=clock) as host:
        token = fill(host)
        expected, read = contents(host), host.operate("team").read("京都 message 12")
    assert ok("copy", path, url) == "policies copied: 2"
    assert ok("copy", url, back, "--json") == {"policies": ["other", "team"]}
    ok("backup", backup, "--db", url, "--json")
    for target in (url, back, backup):
        with am.MemoryHost(target, embedder=WordEmbedder(), clock=clock) as host:
            assert contents(host) == expected and host.check().ok
            assert host.tokens.resolve(token).subject == "reader"
            again = host.operate("team").read("京都 message 12")
            assert (again.items, again.stale, again.diagnostics.index) == (read.items, read.stale, "ready")
            assert host.operate("team").write("京都 on Monday", idempotency_key="key").text == "京都 on Monday"
            assert contents(host) == expected


def test_a_copy_that_meets_a_used_or_missing_policy_copies_nothing(shared):
    with am.MemoryHost(embedder=None) as source, am.MemoryHost(shared, embedder=None) as target:
        for host, name in ((source, "a"), (source, "b"), (target, "b")):
            host.operate(name).write(f"in {name}")
        source.tokens.issue(am.Grant("reader", ["b"]))
        with pytest.raises(am.InvalidInput, match="'b' has been used"):
            source.copy_to(shared)
        with pytest.raises(am.InvalidInput, match="no policy 'c'"):
            source.copy_to(shared, policies=["a", "c"])
        assert target.policies() == ["b"]
        assert source.copy_to(shared, policies=["a"]) == ["a"]
        assert (ordered(target.operate("a").list()), target.tokens.list()) == (["in a"], [])
