"""What is particular to PostgreSQL. The behaviour tests run on it through the `target` and `shared` fixtures."""

import random
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import cluster
import psycopg
import pytest
import warm
from helpers import HOUR, MONDAY, WordEmbedder, ordered, race
from relay import relaying

import atom_memory as am


def chat(count):
    chance, words = random.Random(0), [*(f"word{n}" for n in range(300)), "京都", "会議"]
    return [
        am.Message(
            " ".join(chance.choices(words, k=8)),
            id=str(n),
            author=chance.choice(["Ann", "Bo"]),
            time=MONDAY + n * HOUR,
            thread=f"thread {n % 7}",
            reply_to=str(n - 7) if n % 5 == 0 else None,
        )
        for n in range(count)
    ]


def test_the_same_data_ranks_the_same_on_both_back_ends(path, url):
    def results(target):
        with am.open(target, embedder=WordEmbedder()) as memory:
            memory.ingest(chat(6000))
            memory.purge(am.Where(text="word17 "))
        with am.open(target, embedder=WordEmbedder()) as memory:
            return [
                ([(atom.message_id, atom.score) for atom in memory.search(query).items], memory.read(query).text)
                for query in ("word1 word2", "word3ish", "What did Ann say of 京都 in April 2025?")
            ]

    assert results(url) == results(path)


def test_a_warm_read_takes_at_most_three_round_trips(postgres, url):
    with am.open(url, embedder=WordEmbedder()) as memory:
        memory.ingest(chat(3000))
    with relaying(postgres) as relay, am.open(relay.url, embedder=WordEmbedder()) as memory:
        memory.read("word0")
        for n in range(30):
            before = relay.round_trips
            assert len(memory.read(f"word{n} word{n + 40}").items) > 20
            assert relay.round_trips - before <= 3


def test_the_longest_thread_and_id_fit_an_index(url):
    message = am.Message("hello", id=secrets.token_urlsafe(1500), thread=secrets.token_urlsafe(1500))
    with am.open(url, embedder=None) as memory:
        assert (memory.ingest([message]).added, memory.ingest([message]).unchanged) == (1, 1)


def test_text_that_means_something_to_copy_or_to_sql_stays_text(url):
    texts = ["\\N", "\\.", "a\tb\r\n\\.\n", "'); DROP TABLE x; --", "$1 ? %s", '{"NULL"}']
    with am.open(url, policy=texts[3], embedder=None) as memory:
        messages = [am.Message(text, id=text, author=text, thread=text) for text in texts]
        memory.ingest(messages)
        assert [(a.text, a.message_id, a.author, a.thread) for a in memory.list().items] == [(t,) * 4 for t in texts]
        assert memory.ingest(messages).unchanged == len(texts)


def test_a_locked_policy_holds_up_neither_its_readers_nor_another_policy(url):
    host = am.MemoryHost(url, embedder=None, limits=am.Limits(connections=2))
    with host, ThreadPoolExecutor(6) as pool, psycopg.connect(url) as stalled:
        busy, other = host.operate("busy"), host.operate("other")
        busy.write("cat")
        stalled.execute("SELECT 1 FROM atom_memory.log_heads WHERE name = 'busy' FOR UPDATE")
        waiting = [pool.submit(busy.write, "later") for _ in range(6)]
        for _ in range(5):
            other.purge(other.write("dog").ref)
        assert ordered(busy.read("cat")) == ["cat"]
        stalled.rollback()
        assert [write.result().text for write in waiting] == ["later"] * 6


def test_a_reader_misses_nothing_while_many_writers_commit(url):
    def write(number):
        with am.open(url, embedder=WordEmbedder()) as memory:
            return [memory.write(f"note n{number}x{n}").ref for n in range(25)]

    with am.open(url, embedder=WordEmbedder()) as reader, ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, number) for number in range(4)]
        while not all(writer.done() for writer in writers):
            reader.search("note")
        page = reader.search("note", limit=1000)
    assert {atom.ref for atom in page.items} == {ref for writer in writers for ref in writer.result()}
    assert page.diagnostics.index == "ready"


def test_a_writer_passes_over_a_period_that_another_is_taking(url):
    with am.open(url, embedder=None) as memory, psycopg.connect(url) as other:
        memory.ingest(chat(4))
        first = memory.backlog(bounds=am.PeriodBounds(max_messages=2))
        periods = [first.take().id, first.take().id]
        first.release()
        other.execute("SELECT 1 FROM atom_memory.periods WHERE period = %s FOR UPDATE", periods[:1])
        assert memory.backlog().take().id == periods[1]


def test_indexers_share_the_work(shared):
    class Meeting(WordEmbedder):
        def embed(self, texts, purpose):
            both.wait(30)
            return super().embed(texts, purpose)

    def index(embedder):
        with am.open(shared, embedder=embedder) as memory:
            return memory.update_index(limit=1024).embedded

    both, embedders = threading.Barrier(2), [Meeting(), Meeting()]
    with am.open(shared, embedder=WordEmbedder()) as memory, ThreadPoolExecutor(2) as pool:
        memory.ingest(chat(4096), embed=False)
        assert list(pool.map(index, embedders)) == [1024, 1024]
        assert set(embedders[0].documents).isdisjoint(embedders[1].documents)
        assert memory.update_index().pending == 0


def test_the_claim_of_a_dead_indexer_blocks_nothing(postgres, url):
    with am.open(url, embedder=WordEmbedder()) as memory:
        memory.ingest(chat(600), embed=False)
        postgres.sql("INSERT INTO atom_memory.claims SELECT policy, 0, '0 0 elsewhere', 0 FROM atom_memory.log_heads")
        assert memory.update_index() == am.IndexReport(600, 0, "ready")


def test_a_commit_whose_answer_is_lost_is_settled_as_done(postgres, url):
    with relaying(postgres) as relay, am.open(relay.url, embedder=None) as memory:
        relay.lose = "answer"
        atom = memory.write("cat")
        assert relay.lose is None and memory.list().items == [atom]
        relay.lose = "answer"
        assert memory.purge(atom.ref).erased == [atom.ref]


def test_settling_does_not_bring_back_what_was_purged_meanwhile(postgres, url):
    with relaying(postgres) as relay, am.open(relay.url, embedder=None) as memory, am.open(url, embedder=None) as other:
        relay.lose, relay.meanwhile = "answer", lambda: other.purge(am.Where(text="secret"))
        memory.write("secret")
        assert memory.list().items == []


def test_a_commit_that_was_settled_as_undone_cannot_arrive_later(postgres, url):
    with relaying(postgres) as relay, am.open(relay.url, embedder=None) as memory:
        memory.write("cat")
        relay.lose = "commit"
        with pytest.raises(am.StorageError, match="undone"):
            memory.write("dog")
        [(server, commit)] = relay.held
        server.sendall(commit)
        memory.write("dog")
        assert ordered(memory.list()) == ["cat", "dog"]


def test_one_thread_keeps_to_one_connection_however_often_it_is_lost(postgres, url):
    ours = "FROM pg_stat_activity WHERE application_name = 'lonely'"
    with am.open(f"{url}?application_name=lonely", embedder=None) as memory:
        for _ in range(8):
            memory.write("cat")
            postgres.sql(f"SELECT pg_terminate_backend(pid, 5000) {ours}")
        assert len(memory.list().items) == 8
        assert postgres.sql(f"SELECT count(*) {ours}") == [(1,)]


def test_old_commit_records_are_dropped(postgres, url):
    with am.open(url, embedder=None) as memory:
        memory.write("cat")
        postgres.sql("UPDATE atom_memory.commits SET minute = minute - 120")
        memory.write("dog")
    assert postgres.sql("SELECT count(*) FROM atom_memory.commits") == [(1,)]


def test_every_key_of_a_policy_starts_with_it(postgres, url):
    am.open(url, embedder=None).close()
    others = "SELECT indexname FROM pg_indexes WHERE schemaname = 'atom_memory' AND indexdef NOT LIKE '%btree (policy%'"
    assert sorted(postgres.sql(others)) == [("credentials_pkey",), ("log_heads_name_key",)]


def test_several_first_starts_at_once_make_one_store(new_database):
    code = """
        import psycopg_pool
        input("ready\\n")
        am.open(sys.argv[1], embedder=None).write("hello")
    """
    url = new_database()
    with ExitStack() as stack:
        race([stack.enter_context(warm.python(code, url)) for _ in range(3)])
    with am.open(url, embedder=None) as memory:
        assert ordered(memory.list()) == ["hello"] * 3


@pytest.mark.parametrize(
    ("options", "statement", "cause"),
    [
        ("ENCODING 'LATIN1' TEMPLATE template0", "", "UTF8"),
        ("", "CREATE SCHEMA atom_memory CREATE TABLE diary (entry text)", "another program"),
        ("", "CREATE SCHEMA atom_memory; CREATE TABLE atom_memory.format AS SELECT 999 AS version", "Upgrade"),
    ],
)
def test_a_database_that_cannot_be_used_is_refused(new_database, options, statement, cause):
    url = new_database(options)
    with psycopg.connect(url) as connection:
        connection.execute(statement)
    with pytest.raises(am.StorageError, match=cause):
        am.open(url, embedder=None)


@pytest.mark.parametrize(
    "pattern",
    [
        "postgresql://atom:hunter2@127.0.0.1:{port}/postgres",
        "postgresql://atom:hunter2@127.0.0.1:{closed}/postgres",
        "postgres://atom@127.0.0.1:{port}/postgres?password=hunter2",
        "postgresql://atom:a@hunter2@127.0.0.1:{port}/postgres",
        "postgresql://atom:hunter2/a@127.0.0.1:{port}/postgres",
        "postgresql://atom:%zzhunter2@127.0.0.1:{port}/postgres",
        "postgresql://atom@127.0.0.1:{port}/postgres?password=a&hunter2",
        "postgresql://127.0.0.1:hunter2/postgres",
        "postgresql://atom@127.0.0.1:{port}/postgres&password=hunter2",
        "postgresql:/atom:hunter2@127.0.0.1:{port}/postgres",
        "postgresql+psycopg://atom:hunter2@127.0.0.1:{port}/postgres",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_failure_to_connect_never_shows_the_password(postgres, run, pattern):
    wrong = pattern.format(port=postgres.port, closed=cluster.free_port())
    with pytest.raises(am.AtomMemoryError) as caught:
        am.open(wrong, embedder=None)
    assert "hunter2" not in str(caught.getrepr(style="native")).partition("am.open(wrong")[2]
    result = run("status", "--db", wrong)
    assert result.status == 1 and "hunter2" not in result.out + result.err


def test_a_url_in_place_of_a_file_is_refused_without_being_repeated(url):
    with am.MemoryHost(embedder=None) as host:
        for call in (host.backup, host.operate("a").export, host.operate("a").restore):
            with pytest.raises(am.InvalidInput, match="copy") as caught:
                call(url)
            assert cluster.PASSWORD not in str(caught.value)


def test_a_server_that_stops_letting_us_in_is_quoted(postgres, new_database, monkeypatch):
    monkeypatch.setattr("atom_memory._db.postgres.RECONNECT_WAIT", 0)
    with am.open(url := new_database(), embedder=None) as memory:
        postgres.sql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
        with pytest.raises(am.StorageError, match="does not exist"):
            memory.read("cat")


def test_no_command_shows_the_password(url, run):
    run("add", "cat", "--db", url)
    for command in (["status"], ["status", "--json"], ["status", url]):
        result = run(*command, "--db", url)
        assert "127.0.0.1" in result.out + result.err and cluster.PASSWORD not in result.out + result.err
    assert cluster.PASSWORD not in run("copy", url, url).err


def test_the_planner_keeps_no_sample_of_a_text(postgres, url):
    with am.open(url, embedder=None) as memory:
        memory.ingest([am.Message("secret", id=f"secret{n}", author="secret", thread="secret") for n in range(50)])
    postgres.sql("ANALYZE atom_memory.revisions")
    samples = postgres.sql("SELECT s::text FROM pg_stats s WHERE schemaname = 'atom_memory'")
    assert samples and "secret" not in str(samples)
